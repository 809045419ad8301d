package writer

import (
	"skerry/internal/base/memory"
	"time"
)

// staleTest reports whether a producer that last wrote at a time has been silent for too long.
type staleTest func(lastWrite int64) bool

func (ps *Producers) staleAfter(now int64, silence time.Duration) staleTest {
	at := ps.w.Dir.Clock.At(now)
	return func(lastWrite int64) bool { return at.Age(lastWrite) > silence.Milliseconds() }
}

// Expire forgets the producers that have been silent for longer than the expiry.
func (ps *Producers) Expire() {
	w := ps.w
	w.mu.Lock()
	defer w.mu.Unlock()
	ps.expireAll(ps.staleAfter(w.Dir.Clock.Now(), w.options.ProducerExpiry))
}

// makeRoom forgets the producers that have been silent for longest, at most once a second.
func (ps *Producers) makeRoom(l *Log, now int64) {
	// Each request has its own now, so an earlier one is no sign that the clock went back.
	if now-ps.lastSweep <= 1000 && time.Since(ps.swept) <= time.Second {
		return
	}
	ps.lastSweep, ps.swept = max(ps.lastSweep, now), time.Now()
	// A sweep frees a sixteenth if it can, which lasts until the next.
	near := func(used, limit int) bool { return used >= limit-limit/16 }
	for silence := max(ps.w.options.ProducerExpiry, 2*crowdedExpiry); silence > crowdedExpiry; {
		silence = max(silence/4, crowdedExpiry)
		stale := ps.staleAfter(now, silence)
		if near(ps.total, ps.limits.total) || near(ps.bytes, ps.limits.bytes) {
			ps.expireAll(stale)
		} else if near(l.Partition.Producers.Len(), ps.limits.ofLog) {
			ps.expire(l, stale)
		}
	}
}

func (ps *Producers) expireAll(stale staleTest) {
	for _, l := range ps.w.Logs.all {
		ps.expire(l, stale)
	}
}

func (ps *Producers) expire(l *Log, stale staleTest) {
	if l.Partition.Producers.Len() == 0 {
		return
	}
	l.Partition.Producers.Expire(stale, l.Partition.Open.Has, func(id int64) {
		ps.total--
		ps.departed.Expired(id)
		ps.w.changes.noteExpiry(l)
	})
	ps.recount(l)
}

// Usage counts the producers that cannot be forgotten yet, against whichever limit is nearest. Far from every
// limit, it counts all producers.
func (ps *Producers) Usage() memory.Usage {
	w := ps.w
	w.mu.Lock()
	defer w.mu.Unlock()
	all := memory.Usage{Kind: memory.Producers, Held: ps.total, Limit: ps.limits.total}
	if ps.total < ps.limits.ofLog/2 {
		return all
	}
	stale := ps.staleAfter(w.Dir.Clock.Now(), crowdedExpiry)
	fullest := memory.Usage{Kind: memory.Producers, Limit: ps.limits.ofLog}
	all.Held = 0
	for _, l := range w.Logs.all {
		active := l.Partition.Producers.Active(stale)
		all.Held, fullest.Held = all.Held+active, max(fullest.Held, active)
	}
	all.Limit = int(min(int64(all.Limit), int64(ps.total)*int64(ps.limits.bytes)/int64(max(ps.bytes, 1))))
	if int64(fullest.Held)*int64(all.Limit) > int64(all.Held)*int64(fullest.Limit) {
		return fullest
	}
	return all
}
