package osdisk

import (
	"io/fs"
	"sync"

	"skerry/internal/base/disk/vfs"
)

// backend runs transfers. It hands those that are over to scheduler.finish.
type backend interface {
	// queue takes a transfer, under the scheduler's lock. It never blocks.
	queue(*transfer)
	// flush starts what was queued, outside the lock.
	flush()
	// stop is called once, with nothing in flight.
	stop() error
}

// depths is how many operations of each vfs.Kind a back end runs at once. Kinds
// do not share, so a checkpoint's writes never stand in the way of a commit's.
type depths [vfs.OpWriteDurable + 1]int

// scheduler gives operations to a back end as it has room for them.
type scheduler struct {
	backend   backend
	transfers []transfer

	mu     sync.Mutex
	lanes  [len(depths{})]lane
	busy   int // operations whose Done has not returned, and calls of submit
	idle   sync.Cond
	closed bool
}

// A lane is the queue of waiting operations of one kind.
type lane struct {
	waiting []*vfs.Op // from first on
	first   int
	free    []*transfer
}

func (l *lane) pop() *vfs.Op {
	op := l.waiting[l.first]
	l.first++
	if l.first*2 >= len(l.waiting) { // Moving the remainder down reuses the space.
		n := copy(l.waiting, l.waiting[l.first:])
		clear(l.waiting[n:])
		l.waiting, l.first = l.waiting[:n], 0
	}
	return op
}

func (d depths) total() int { return d[vfs.OpRead] + d[vfs.OpWrite] + d[vfs.OpWriteDurable] }

func (s *scheduler) init(b backend, d depths) {
	s.backend, s.idle.L = b, &s.mu
	s.transfers = make([]transfer, 0, d.total())
	for kind, depth := range d {
		for range depth {
			id := len(s.transfers)
			s.transfers = append(s.transfers, transfer{id: id, kind: vfs.Kind(kind)})
			s.lanes[kind].free = append(s.lanes[kind].free, &s.transfers[id])
		}
	}
}

func (s *scheduler) submit(ops []*vfs.Op) {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		for _, op := range ops {
			go op.Done(fs.ErrClosed)
		}
		return
	}
	// This call counts as busy too, or close could free the back end during flush.
	s.busy += len(ops) + 1
	for _, op := range ops {
		lane := &s.lanes[op.Kind]
		lane.waiting = append(lane.waiting, op)
	}
	s.dispatch()
	s.mu.Unlock()

	s.backend.flush()

	s.mu.Lock()
	s.release(1)
	s.mu.Unlock()
}

// dispatch gives waiting operations to the back end, durable writes first.
func (s *scheduler) dispatch() {
	for _, kind := range [...]vfs.Kind{vfs.OpWriteDurable, vfs.OpRead, vfs.OpWrite} {
		lane := &s.lanes[kind]
		for len(lane.waiting) > 0 && len(lane.free) > 0 {
			t := lane.free[len(lane.free)-1]
			lane.free = lane.free[:len(lane.free)-1]
			t.begin(lane.pop())
			s.backend.queue(t)
		}
	}
}

// finish reports outcomes, and only then spends time on starting what waits.
func (s *scheduler) finish(over ...*transfer) {
	for _, t := range over {
		op, err := t.op, t.err
		t.reset()
		op.Done(err)
	}
	s.mu.Lock()
	for _, t := range over {
		s.lanes[t.kind].free = append(s.lanes[t.kind].free, t)
	}
	s.dispatch()
	s.release(len(over))
	s.mu.Unlock()
	s.backend.flush()
}

func (s *scheduler) release(n int) {
	if s.busy -= n; s.busy == 0 {
		s.idle.Broadcast()
	}
}

func (s *scheduler) close() error {
	s.mu.Lock()
	for s.busy > 0 {
		s.idle.Wait()
	}
	wasClosed := s.closed
	s.closed = true
	s.mu.Unlock()
	if wasClosed {
		return nil
	}
	return s.backend.stop()
}
