package storage

import (
	"fmt"
	"slices"

	"skerry/protocol"
)

// Appended says where a batch is stored.
type Appended struct {
	Offset    int64
	Timestamp int64 // the batch's latest
	LogStart  int64
	// Duplicate means that an idempotent producer sent the batch before.
	Duplicate bool
	// Seq is the commit that makes the batch durable.
	Seq Seq
}

// Append adds a validated batch to the log, and stamps its offset in place. It
// may wait for room, but starts no commit: a caller appends all that it has and
// then calls Commit, so that they share one. Now is a stamp of the store's Clock.
func (l *Log) Append(batch protocol.Batch, now int64) (Appended, error) {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	demands := [1]demand{{log: l, bytes: int64(len(batch)), timestamp: batch.MaxTimestamp(), now: now}}
	d := &demands[0]
	defer d.forget()
	refused := s.admit(demands[:], 0)
	if batch.ProducerID() >= 0 && s.failure == nil && !l.deleted {
		// A retry must hear of its first copy even on a full disk.
		first, err := l.checkProducer(batch, now)
		if err != nil {
			return Appended{}, err
		}
		if first != nil {
			return Appended{Offset: first.Offset, Timestamp: first.Timestamp, LogStart: l.start, Duplicate: true, Seq: l.lastSeq}, nil
		}
	}
	if refused != nil {
		return Appended{}, refused
	}
	s.append(d, batch)
	return Appended{Offset: batch.BaseOffset(), Timestamp: batch.MaxTimestamp(), LogStart: l.start, Seq: l.lastSeq}, nil
}

// append adds an admitted batch to its log and to the pending commit.
func (s *Store) append(d *demand, batch protocol.Batch) {
	l, c := d.log, s.commits.pending
	seg := l.active()
	c.begin(d.now)
	if seg.tail.NeedsEdge() {
		seg.tail.SetEdge(d.edge)
	}
	sp := seg.spanTo(seg.size() + int64(len(batch)))
	batch.Stamp(l.next(), l.epoch())
	l.add(batch, c.time)

	if seg.pending == 0 {
		seg.retain()
		c.steps = append(c.steps, step{segment: seg})
		seg.pending = len(c.steps)
	} else {
		c.journalBytes -= c.steps[seg.pending-1].span.journalBytes()
	}
	st := &c.steps[seg.pending-1]
	st.span, st.frontier, st.headers = sp, l.frontier(), extendHeaders(st.headers, batch)
	if st.file == nil && sp.hasRun() {
		st.file, d.file = d.file, nil
	}
	c.journalBytes += sp.journalBytes()
	c.appendedBytes += int64(len(batch))
	l.lastSeq = s.pendingSeq()
}

// record applies an admitted entry and adds it to the pending commit.
func (s *Store) record(l *Log, e entry) {
	c := s.commits.pending
	c.begin(s.Clock().Now())
	if len(l.segments) > 0 {
		l.active().pending = 0 // later appends must replay after this entry
	}
	if err := e.apply(l); err != nil {
		panic(err) // only a stored entry can be of an unknown kind
	}
	c.addEntry(e, l.id)
	l.lastSeq = s.pendingSeq()
	if e.kind == entryCreate || e.kind == entryRoll || e.kind == entryAdopt {
		l.active().created = l.lastSeq
	}
}

func (c *commit) addEntry(e entry, id LogID) {
	encoded := e.appendTo(nil, id)
	c.steps = append(c.steps, step{entry: encoded})
	c.journalBytes += int64(len(encoded))
}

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
		s.record(&Log{store: s, id: create.id, config: create.config, configured: true}, entry{kind: entryCreate, number: int64(max(s.identity.FirstBoot, s.damage.ledger.SalvagedBoot))})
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
			s.record(l, entry{kind: entryDelete})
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
