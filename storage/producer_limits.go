package storage

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/memory"
	"skerry/protocol"
	"skerry/storage/internal/producers"
)

// These limits are for the default memory_limit.
const (
	// maxProducers bounds pairs of an idempotent producer and a partition.
	maxProducers = 500_000
	// maxProducersOfLog bounds a DescribeProducers answer, and leaves room for other logs.
	maxProducersOfLog = 100_000
	// New pairs are taken up to maxProducerBytes. Known ones grow as their windows fill, but only
	// with wildly scattered timestamps can they reach mostProducerBytes.
	maxProducerBytes, mostProducerBytes = 16 << 20, 28 << 20
	// maxUnpacked is how many pairs may be at their full size.
	maxUnpacked = 16_384
)

// At a limit, producers expire sooner, but never before crowdedExpiry. It is well past any client's retries.
const crowdedExpiry = 15 * time.Minute

// errTooManyProducers is made once, since a broker at the limit refuses batches by the thousand.
var errTooManyProducers = protocol.Errorf(kerr.ThrottlingQuotaExceeded,
	"the broker already tracks as many active producers as its memory_limit allows: reuse producers")

// allProducers keeps the producers of all logs within their memory.
type allProducers struct {
	total, bytes, unpacked int
	limits                 struct{ total, ofLog, bytes, mostBytes, unpacked int }

	lastSweep int64
	swept     time.Time
	departed  producers.Departed
	refused   producers.Refused
}

func (a *allProducers) init(scale memory.Scale) {
	const kiB = 1 << 10
	// An int may have 32 bits.
	bytes := func(limit int) int { return min(scale.Of(limit/kiB), 1<<20) * kiB }
	a.limits.total, a.limits.ofLog = scale.Of(maxProducers), scale.Of(maxProducersOfLog)
	a.limits.bytes, a.limits.mostBytes = bytes(maxProducerBytes), bytes(mostProducerBytes)
	a.limits.unpacked = scale.Of(maxUnpacked)
}

// hasRoom reports whether a log may take a new producer.
func (a *allProducers) hasRoom(l *Log) bool {
	return l.producers.Len() < a.limits.ofLog && a.total < a.limits.total && a.bytes < a.limits.bytes
}

// admit refuses a batch for whose state there is no room, or that would overtake one that was refused.
func (a *allProducers) admit(l *Log, batch protocol.Batch, now int64) error {
	known := l.producers.Knows(batch.ProducerID())
	if known {
		a.refused.Remove(int64(l.id), batch) // a marker may have come before the retry
	}
	if known && a.bytes < a.limits.mostBytes {
		return nil
	}
	if err := a.refused.Check(int64(l.id), batch); err != nil {
		return err
	}
	if !a.hasRoom(l) {
		a.makeRoom(l, now)
	}
	if known && a.bytes < a.limits.mostBytes || a.hasRoom(l) {
		a.refused.Remove(int64(l.id), batch)
		return nil
	}
	if !known {
		a.refused.Add(int64(l.id), batch)
	}
	return errTooManyProducers
}

// makeRoom forgets those that have been silent for longest, at most once a second.
func (a *allProducers) makeRoom(l *Log, now int64) {
	// Each request has its own now, so an earlier one is no sign that the clock went back.
	if now-a.lastSweep <= 1000 && time.Since(a.swept) <= time.Second {
		return
	}
	a.lastSweep, a.swept = max(a.lastSweep, now), time.Now()
	// It frees a sixteenth if it can, which lasts until the next sweep.
	near := func(used, limit int) bool { return used >= limit-limit/16 }
	s := l.store
	for silence := max(s.options.ProducerExpiry, 2*crowdedExpiry); silence > crowdedExpiry; {
		silence = max(silence/4, crowdedExpiry)
		stale := staleAfter(s, now, silence)
		if near(a.total, a.limits.total) || near(a.bytes, a.limits.bytes) {
			a.expireAll(s.logs, stale)
		} else if near(l.producers.Len(), a.limits.ofLog) {
			a.expire(l, stale)
		}
	}
}

func staleAfter(s *Store, now int64, silence time.Duration) func(lastWrite int64) bool {
	at := s.Clock().At(now)
	return func(lastWrite int64) bool { return at.Age(lastWrite) > silence.Milliseconds() }
}

func (a *allProducers) expireAll(logs map[LogID]*Log, stale func(lastWrite int64) bool) {
	for _, l := range logs {
		a.expire(l, stale)
	}
}

func (a *allProducers) expire(l *Log, stale func(lastWrite int64) bool) {
	if l.producers.Len() > 0 {
		l.producers.Expire(stale, l.open.Has, l.forgetProducer)
		a.recount(l)
	}
}

// usage counts the pairs that are not stale, against whichever limit is nearest. Far from all, it counts every pair.
func (a *allProducers) usage(logs map[LogID]*Log, stale func(lastWrite int64) bool) memory.Usage {
	all := memory.Usage{Kind: memory.Producers, Held: a.total, Limit: a.limits.total}
	if a.total < a.limits.ofLog/2 {
		return all
	}
	fullest := memory.Usage{Kind: memory.Producers, Limit: a.limits.ofLog}
	all.Held = 0
	for _, l := range logs {
		active := l.producers.Active(stale)
		all.Held, fullest.Held = all.Held+active, max(fullest.Held, active)
	}
	all.Limit = int(min(int64(all.Limit), int64(a.total)*int64(a.limits.bytes)/int64(max(a.bytes, 1))))
	if int64(fullest.Held)*int64(all.Limit) > int64(all.Held)*int64(fullest.Limit) {
		return fullest
	}
	return all
}

// noteUnpacked follows the first write of a producer since the log's table was packed.
func (a *allProducers) noteUnpacked(l *Log) {
	if a.unpacked++; a.unpacked >= a.limits.unpacked {
		a.pack(l.store.changes.logs)
	}
}

// pack is given all logs that have changed since the last checkpoint.
func (a *allProducers) pack(changed []*Log) {
	for _, l := range changed {
		l.producers.Pack()
		a.recount(l)
	}
	a.unpacked = 0
}

func (a *allProducers) recount(l *Log) {
	bytes := l.producers.PackedBytes()
	if l.deleted {
		bytes = 0
	}
	a.bytes += bytes - l.counted.producerBytes
	l.counted.producerBytes = bytes
}
