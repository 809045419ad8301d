package conn

import (
	"slices"
	"sync/atomic"

	"skerry/internal/base/meter"
	"skerry/storage"
)

// Path is a way by which fetched records leave.
type Path int

// The paths.
const (
	FromMemory Path = iota // the tail pool, in a gathered write
	BySendfile
	ByCopy     // read from a file, and then written
	FromBucket // the cache of tiered data
	paths
)

func (p Path) String() string { return [...]string{"memory", "sendfile", "copy", "bucket"}[p] }

// Status is what the connections measure.
type Status struct {
	Open, Limit int
	// Acks is the time from reading a write request until its acknowledgement was sent. It has three stages: Queue
	// lasts until the commit goes to the disk, Disk until the commit is durable, and Reply is the remainder.
	Acks, Queue, Disk, Reply meter.Counts
	// Fetched is the bytes of records that were sent, by Path.
	Fetched [paths]uint64
}

type meters struct {
	acks, queue, disk, reply meter.Histogram
	fetched                  [paths]atomic.Uint64
}

// Status returns the present figures.
func (s *Server) Status() Status {
	m := &s.meters
	status := Status{Acks: m.acks.Counts(), Queue: m.queue.Counts(), Disk: m.disk.Counts(), Reply: m.reply.Counts()}
	for path := range paths {
		status.Fetched[path] = m.fetched[path].Load()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	status.Open, status.Limit = len(s.conns), s.MaxConnections
	return status
}

// ackTimer follows a connection's acknowledgements, in order. The outbox's lock guards it.
type ackTimer struct {
	acks  []ack
	ready int // those at the start whose commits are durable
}

type ack struct {
	seq                         storage.Seq
	arrived, submitted, durable meter.Instant
}

func (t *ackTimer) add(seq storage.Seq, arrived meter.Instant) {
	t.acks = append(t.acks, ack{seq: seq, arrived: arrived})
}

func (t *ackTimer) committed(store *storage.Store, through storage.Seq) {
	for ; t.ready < len(t.acks) && t.acks[t.ready].seq <= through; t.ready++ {
		a := &t.acks[t.ready]
		submitted, durable, known := store.CommitTimes(a.seq)
		if !known || durable < a.arrived { // a refusal or an async topic, which waited for no commit
			submitted = meter.Now()
			durable = submitted
		}
		a.submitted, a.durable = max(submitted, a.arrived), durable
	}
}

// sent counts the acknowledgements that were ready.
func (t *ackTimer) sent(m *meters) {
	now := meter.Now()
	for _, a := range t.acks[:t.ready] {
		m.acks.ObserveTime(now.Sub(a.arrived))
		m.queue.ObserveTime(a.submitted.Sub(a.arrived))
		m.disk.ObserveTime(a.durable.Sub(a.submitted))
		m.reply.ObserveTime(now.Sub(a.durable))
	}
	t.acks, t.ready = slices.Delete(t.acks, 0, t.ready), 0
}

// recordRanges says where the records lie in one vectored write.
type recordRanges []recordRange

type recordRange struct {
	path     Path
	from, to int
}

// count adds the bytes that were written to the meters. A write may take fewer bytes than it was given.
func (list recordRanges) count(m *meters, written int) {
	var sums [paths]uint64
	for _, st := range list {
		sums[st.path] += uint64(max(min(st.to, written)-st.from, 0))
	}
	for path, bytes := range sums {
		if bytes > 0 {
			m.fetched[path].Add(bytes)
		}
	}
}
