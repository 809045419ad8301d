package storage

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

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
// then calls Commit, so that they share one. Now is the present in Unix milliseconds,
// as the store's Clock stamps it.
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
		if errors.Is(refused, kerr.KafkaStorageError) && !l.producers.Knows(batch.ProducerID()) {
			s.producers.refused.Add(int64(l.id), batch)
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
	if l.lastSeq = s.pendingSeq(); l.config.Async && len(l.watchers) > 0 {
		s.awaited = l.lastSeq
	}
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

// recordOwn adds to the pending commit an admitted entry that belongs to no log. The caller has made its change.
func (s *Store) recordOwn(e entry) {
	s.commits.pending.begin(s.Clock().Now())
	s.commits.pending.addEntry(e, 0)
}

func (c *commit) addEntry(e entry, id LogID) {
	encoded := e.appendTo(nil, id)
	c.steps = append(c.steps, step{entry: encoded})
	c.journalBytes += int64(len(encoded))
}
