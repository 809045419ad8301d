// Package state is the transaction coordinator's state machine. It has no I/O,
// goroutines or clock, and is not safe for concurrent use.
//
// A decision changes nothing: it returns a Step. The caller stores that step's
// record and markers atomically, and then calls Apply.
package state

import (
	"iter"
	"maps"
	"time"
)

// Weight is how many times an id counts against the limits. A long one takes more memory and more of the disk.
func Weight(id string) int { return 1 + len(id)/256 }

// Config holds a Machine's limits, and its sources of producer ids and stored times.
type Config struct {
	MaxTimeout time.Duration
	// MaxIDs limits the weight of all transactional ids, and MaxOpenIDs that of those with an open transaction.
	MaxIDs, MaxOpenIDs int
	// Elsewhere is the weight of the ids that the caller keeps outside the machine.
	Elsewhere func() int
	// MaxPartitions limits one transaction, and MaxOpenPartitions all open ones.
	MaxPartitions, MaxOpenPartitions int
	NewProducerID                    func() int64
	// Stamp gives the time to store for a moment, and Age the milliseconds since a stored time.
	Stamp func(now time.Time) int64
	Age   func(stamp int64) int64
}

// A Machine holds transactional ids. Before a decision about one that is stored, it must be given its record.
type Machine struct {
	config  Config
	records map[string]*Record
	owners  map[int64]string // transactional ids by producer id
	// deadlines are monotonic, so that setting the clock aborts nothing and delays nothing.
	deadlines                    map[string]time.Time
	ids, openIDs, openPartitions int
}

// New returns a Machine that knows no transactional id.
func New(config Config) *Machine {
	return &Machine{
		config: config, records: map[string]*Record{}, owners: map[int64]string{}, deadlines: map[string]time.Time{},
	}
}

// SetMaxTimeout replaces Config.MaxTimeout.
func (m *Machine) SetMaxTimeout(limit time.Duration) { m.config.MaxTimeout = limit }

// Apply applies a stored record, live and in recovery. Nothing else changes the Machine.
func (m *Machine) Apply(now time.Time, r *Record) {
	old := m.records[r.ID]
	if old != nil {
		m.count(old, -1)
		delete(m.owners, old.Producer.ID)
	}
	switch {
	case r.Phase != Ongoing:
		delete(m.deadlines, r.ID)
	case old == nil || old.Phase != Ongoing || old.StartedAt != r.StartedAt:
		elapsed := min(max(m.config.Age(r.StartedAt), 0), int64(r.TimeoutMillis))
		m.deadlines[r.ID] = now.Add(time.Duration(int64(r.TimeoutMillis)-elapsed) * time.Millisecond)
	}
	if r.Phase == Forgotten {
		delete(m.records, r.ID)
		return
	}
	m.records[r.ID], m.owners[r.Producer.ID] = r, r.ID
	m.count(r, 1)
}

func (m *Machine) count(r *Record, sign int) {
	m.ids += sign * Weight(r.ID)
	m.openPartitions += sign * len(r.Partitions)
	if r.Phase == Ongoing {
		m.openIDs += sign * Weight(r.ID)
	}
}

// Held returns the weight of the ids in the machine, and of those among them that have an open transaction.
func (m *Machine) Held() (all, open int) { return m.ids, m.openIDs }

// Get returns the state of a transactional id, or nil. A Record never changes.
func (m *Machine) Get(id string) *Record { return m.records[id] }

// Owner returns the transactional id that has a producer id now, or "".
func (m *Machine) Owner(producerID int64) string { return m.owners[producerID] }

// All yields every record, in no order.
func (m *Machine) All() iter.Seq[*Record] { return maps.Values(m.records) }

// Overdue returns the ids whose open transactions have outlived their timeouts.
func (m *Machine) Overdue(now time.Time) (ids []string) {
	for id, deadline := range m.deadlines {
		if now.After(deadline) {
			ids = append(ids, id)
		}
	}
	return ids
}
