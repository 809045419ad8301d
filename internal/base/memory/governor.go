package memory

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Govern holds the process to a plan until ctx ends. When a collection finds that the Go heap needs more than its
// share, Govern calls yieldTails with the bytes that the tails must do without, and raises the runtime's limit. It
// sleeps between collections, and the hot paths cause none.
func Govern(ctx context.Context, plan Plan, yieldTails func(bytes int64)) {
	collected := make(chan struct{}, 1)
	for extra := int64(0); ; {
		runtime.AddCleanup(new(*int), func(done chan struct{}) { done <- struct{}{} }, collected)
		select {
		case <-ctx.Done():
			return
		case <-collected:
		}
		next := plan.extraHeap(heapNeeded(), extra)
		// Whichever side shrinks does so first.
		if next < extra {
			debug.SetMemoryLimit(plan.Heap + next)
			debug.FreeOSMemory()
		}
		if next+extra > 0 { // This is repeated without a change too, as a large write may have taken some back.
			// The tails yield twice as much, because a growing heap goes on growing until the next collection.
			yieldTails(min(2*next, plan.Tails-plan.keptTails()))
		}
		debug.SetMemoryLimit(plan.Heap + next)
		extra = next
	}
}

// keptTails is what the tails never yield: an eighth, or up to a quarter under a low limit, so that commits still have
// room.
func (p Plan) keptTails() int64 { return max(p.Tails/8, min(p.Tails/4, 4<<20)) }

// extraHeap returns what the heap may have above its share. The result moves in steps, and falls late, so that it does
// not oscillate.
func (p Plan) extraHeap(needed, now int64) int64 {
	step := p.Requests / 4
	extra := (max(needed-p.Heap, 0) + step - 1) / step * step
	if extra < now && needed > p.Heap+now-3*step {
		return now
	}
	return extra
}

// heapNeeded is the runtime's limit under which the collector would still have room to work.
func heapNeeded() int64 {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	live, overhead := value(0), value(1)-value(2)-value(3)-value(4)
	const minRoom = 8 << 20
	return overhead + live + max(live/8, minRoom)
}
