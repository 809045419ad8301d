package storage

import (
	"fmt"
	"slices"

	"skerry/protocol"
)

// Change is a set of changes to several logs that survive a crash together or
// not at all. The zero Change is empty. It cannot append to a log that it creates.
type Change struct {
	creates []creation
	appends []logBatch
	trims   []logOffset
	deletes []*Log

	skipDeleted bool
}

type (
	creation struct {
		id     LogID
		config LogConfig
	}
	logBatch struct {
		log   *Log
		batch protocol.Batch
	}
	logOffset struct {
		log    *Log
		offset int64
	}
)

// Create adds an empty log. Its id is CatalogLog or comes from NewID.
func (c *Change) Create(id LogID, config LogConfig) {
	c.creates = append(c.creates, creation{id, config})
}

// Append adds a batch of the broker's own. Apply stamps its offset in place.
func (c *Change) Append(l *Log, batch protocol.Batch) {
	c.appends = append(c.appends, logBatch{l, batch})
}

// SkipDeleted drops the appends to logs that have been deleted, which would otherwise fail the change.
func (c *Change) SkipDeleted() { c.skipDeleted = true }

// Trim raises a log's start offset, at most to its high watermark.
func (c *Change) Trim(l *Log, start int64) { c.trims = append(c.trims, logOffset{l, start}) }

// Delete removes a log.
func (c *Change) Delete(l *Log) { c.deletes = append(c.deletes, l) }

// Apply makes the change, or none of it, and starts the commit that it returns.
func (s *Store) Apply(c *Change) (Seq, error) {
	now := s.Clock().Now()
	var demands []demand
	place := map[*Log]int{}
	for _, a := range c.appends {
		if _, ok := place[a.log]; !ok {
			place[a.log] = len(demands)
			demands = append(demands, demand{log: a.log, timestamp: a.batch.MaxTimestamp(), now: now, optional: c.skipDeleted})
		}
		d := &demands[place[a.log]]
		d.bytes, d.marker = d.bytes+int64(len(a.batch)), d.marker || a.batch.IsControl()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		for i := range demands {
			demands[i].forget()
		}
	}()
	if err := s.admit(demands, smallEntryBytes*int64(len(c.creates)+len(c.trims)+len(c.deletes))); err != nil {
		return 0, err
	}
	if err := s.check(c); err != nil {
		return 0, err
	}
	for _, create := range c.creates {
		l := &Log{store: s, id: create.id, config: s.shareConfig(create.config), configured: true}
		s.record(l, entry{kind: entryCreate, number: int64(max(s.identity.FirstBoot, s.damage.ledger.SalvagedBoot))})
	}
	for _, a := range c.appends {
		if !a.log.deleted && !a.log.mirrored {
			s.append(&demands[place[a.log]], a.batch)
		}
	}
	for _, t := range c.trims {
		s.record(t.log, entry{kind: entryTrim, number: min(t.offset, t.log.highWatermark)})
	}
	for _, l := range c.deletes {
		if !l.deleted {
			s.record(l, entry{kind: entryDelete, number: l.name})
		}
	}
	seq := s.lastSeq()
	s.commitWithin(s.options.CommitDelay)
	return seq, nil
}

func (s *Store) check(c *Change) error {
	for _, create := range c.creates {
		if s.logs[create.id] != nil {
			return fmt.Errorf("log %x already exists", create.id)
		}
	}
	if slices.ContainsFunc(c.trims, func(t logOffset) bool { return t.log.deleted }) {
		return errDeleted
	}
	if slices.ContainsFunc(c.trims, func(t logOffset) bool { return t.log.mirrored }) {
		return ErrMirrored
	}
	return nil
}
