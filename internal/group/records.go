package group

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog"
	"skerry/internal/group/classic"
	"skerry/internal/group/consumer"
	"skerry/internal/group/offsets"
	"skerry/protocol"
	"skerry/storage"
)

// batchBytes is where a long run of records is split, well below what a
// consumer of __consumer_offsets fetches at once.
const batchBytes = 256 << 10

// offsetsLog returns the log that holds all records, or nil before its first use.
func (c *Coordinator) offsetsLog() *storage.Log {
	return c.topics.Topic(catalog.OffsetsTopic).Partition(0)
}

// An update is records that become durable together.
type update struct {
	commits     []offsets.Record
	tombstones  []offsets.Key
	group       *classic.Record
	consumer    []consumer.Record
	transaction *transaction // if set, there are only commits
}

func (u update) isEmpty() bool {
	return len(u.commits) == 0 && len(u.tombstones) == 0 && u.group == nil && len(u.consumer) == 0
}

func (u update) appendTo(change *storage.Change, log *storage.Log, stamp int64) {
	var records []protocol.Record
	size := 0
	flush := func() {
		if len(records) > 0 {
			change.Append(log, u.transaction.batch(stamp, records))
			records, size = records[:0], 0
		}
	}
	add := func(key, value []byte) {
		records = append(records, protocol.Record{Key: key, Value: value})
		if size += len(key) + len(value); size >= batchBytes {
			flush()
		}
	}
	for _, r := range u.commits {
		add(r.Encode())
	}
	for _, key := range u.tombstones {
		add(offsets.Tombstone(key).Encode())
	}
	// When a group changes protocol, its old records go before its new ones come.
	if u.group != nil && u.group.Value == nil {
		add(u.group.Encode())
	}
	for _, r := range u.consumer {
		add(r.Encode())
	}
	if u.group != nil && u.group.Value != nil {
		add(u.group.Encode())
	}
	flush()
}

// write has storage put an update in order, and then applies it in memory. If
// storage refuses, nothing changes. It needs the lock.
func (c *Coordinator) write(now time.Time, u update) error {
	if u.isEmpty() {
		return nil
	}
	var change storage.Change
	stamp := c.store.Clock().Stamp(now)
	if u.group != nil && u.group.Value != nil {
		u.group.Value.CurrentStateTimestamp = stamp // offsets expire by it, so it has to be one that the clock can judge
	}
	u.appendTo(&change, c.offsetsLog(), stamp)
	seq, err := c.store.Apply(&change)
	if err != nil {
		c.warn("cannot store a change to a group", "err", err)
		return kerr.CoordinatorNotAvailable
	}
	c.apply(u, seq)
	return nil
}

func (c *Coordinator) apply(u update, seq storage.Seq) {
	c.seq = seq
	for _, r := range u.commits {
		c.applyOffset(r, u.transaction)
	}
	for _, key := range u.tombstones {
		c.applyOffset(offsets.Tombstone(key), nil)
	}
	if u.group != nil {
		c.classic.Apply(*u.group)
	}
	for _, r := range u.consumer {
		c.applyConsumer(r)
	}
}

func (c *Coordinator) applyConsumer(r consumer.Record) {
	if !r.IsTombstone() {
		// Compaction can leave a group's offsets ahead of all its other records, and they make a classic group.
		c.classic.Apply(classic.Record{Group: r.Group})
	}
	c.consumer.Apply(r)
}

func (c *Coordinator) applyOffset(r offsets.Record, in *transaction) {
	if !r.Deleted && !c.consumer.Has(r.Group) {
		c.classic.ApplyOffset(r.Group)
	}
	if in != nil {
		c.offsets.Stage(in.producerID, r)
	} else {
		c.offsets.Apply(r)
	}
}

// replay applies the whole log. A record that it cannot read is left out, so
// that one such record does not keep an unattended broker from starting.
func (c *Coordinator) replay() error {
	log := c.offsetsLog()
	if log == nil {
		return nil
	}
	unended := map[int64]bool{}
	err := log.Scan(log.Bounds().Start, func(batch protocol.Batch) error {
		if batch.IsTransactional() {
			unended[batch.ProducerID()] = !batch.IsControl()
		}
		return c.replayBatch(batch)
	})
	for _, p := range log.Producers() {
		unended[p.ID] = unended[p.ID] && p.TransactionStart < 0
	}
	// If damage has taken a marker, the offsets before it would stay pending for ever.
	for producer, lacksMarker := range unended {
		if lacksMarker {
			c.offsets.EndTransaction(producer, false)
		}
	}
	return err
}

func (c *Coordinator) replayBatch(batch protocol.Batch) error {
	if commit, _, isMarker := batch.Marker(); isMarker {
		c.offsets.EndTransaction(batch.ProducerID(), commit)
		return nil
	}
	var in *transaction
	if batch.IsTransactional() {
		in = &transaction{batch.ProducerID(), batch.ProducerEpoch()}
	}
	return batch.Records(func(r protocol.Record) bool {
		if err := c.replayRecord(r.Key, r.Value, in); err != nil {
			c.warn("skipped a record in "+catalog.OffsetsTopic, "offset", r.Offset, "err", err)
		}
		return true
	})
}

func (c *Coordinator) replayRecord(key, value []byte, in *transaction) error {
	if len(key) < 2 {
		return errors.New("no key")
	}
	switch binary.BigEndian.Uint16(key) {
	case offsets.KeyVersion:
		r, err := offsets.Decode(key, value)
		if err == nil {
			c.applyOffset(r, in)
		}
		return err
	case classic.KeyVersion:
		r, err := classic.Decode(key, value)
		if err == nil {
			c.classic.Apply(r)
		}
		return err
	default:
		r, err := consumer.Decode(key, value)
		if err == nil {
			c.applyConsumer(r)
		}
		return err
	}
}
