package storage

import (
	"sync/atomic"
	"time"

	"skerry/internal/base/meter"
)

// Status is what a Store measures of itself.
type Status struct {
	// These count since the store was opened.
	Commits, Checkpoints, BytesAppended uint64
	// CommitBytes counts commits by the batches in them, and CommitTime by how long the disk took.
	// Both leave out those that only vouch for another. They are seams of the broker's.
	CommitBytes, CommitTime meter.Counts
	// Stalled is how long the oldest unfinished commit has been with the disk.
	Stalled     time.Duration
	CommitDelay time.Duration
	// Reads of segment files found their range in the page cache, or had to load it.
	CacheHits, CacheMisses uint64
}

// meters is the part of a Store that Status reports.
type meters struct {
	commits, checkpoints, bytesAppended uint64

	commitBytes, commitTime meter.Counts
	cacheHits, cacheMisses  atomic.Uint64
	// recent has the times of the latest commits, by their number. It is read without the lock.
	recent [64]struct{ submitted, durable atomic.Int64 }
}

func (m *meters) submitted(c *commit) {
	m.commits++
	m.bytesAppended += uint64(c.appendedBytes)
	m.recent[c.seq%Seq(len(m.recent))].submitted.Store(int64(meter.Now()))
}

func (m *meters) retired(c *commit) {
	times, now := &m.recent[c.seq%Seq(len(m.recent))], meter.Now()
	times.durable.Store(int64(now))
	if len(c.steps) > 0 {
		m.commitBytes.Observe(uint64(c.appendedBytes))
		m.commitTime.Observe(meter.Micros(now.Sub(meter.Instant(times.submitted.Load()))))
	}
}

func (m *meters) read(cached bool) {
	if cached {
		m.cacheHits.Add(1)
	} else {
		m.cacheMisses.Add(1)
	}
}

// CommitTimes returns when a durable commit went to the disk and came back, if it is a recent one. It takes no lock,
// and is a seam of the broker's.
func (s *Store) CommitTimes(seq Seq) (submitted, durable meter.Instant, known bool) {
	times := &s.meters.recent[seq%Seq(len(s.meters.recent))]
	submitted, durable = meter.Instant(times.submitted.Load()), meter.Instant(times.durable.Load())
	return submitted, durable, s.Durable()+maxInFlight < seq+Seq(len(s.meters.recent))
}

// Status returns the present figures.
func (s *Store) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &s.meters
	status := Status{
		Commits: m.commits, Checkpoints: m.checkpoints, BytesAppended: m.bytesAppended,
		CommitBytes: m.commitBytes, CommitTime: m.commitTime, CommitDelay: s.options.CommitDelay,
		CacheHits: m.cacheHits.Load(), CacheMisses: m.cacheMisses.Load(),
	}
	if len(s.commits.inFlight) > 0 {
		submitted, _, _ := s.CommitTimes(s.commits.inFlight[0].seq)
		status.Stalled = meter.Now().Sub(submitted)
	}
	return status
}
