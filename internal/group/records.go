package group

import (
	"time"

	"skerry/internal/group/classic"
	"skerry/internal/group/consumer"
	"skerry/internal/group/offsets"
	"skerry/protocol"
	"skerry/storage"
)

// batchBytes is where a long run of records is split, well below what a
// consumer of __consumer_offsets fetches at once.
const batchBytes = 256 << 10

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

// changedGroup returns the group whose members or protocol the update changes, if any.
func (u update) changedGroup() (id string, changed bool) {
	switch {
	case u.group != nil:
		return u.group.Group, true
	case len(u.consumer) > 0:
		return u.consumer[0].Group, true
	}
	return "", false
}

func (u update) changes(groupID string) bool {
	id, changed := u.changedGroup()
	return changed && id == groupID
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
// storage refuses, nothing changes. It needs the lock, and releases it for the write.
func (c *Coordinator) write(now time.Time, u update) error {
	if u.isEmpty() {
		return nil
	}
	var change storage.Change
	stamp := c.store.Clock().Stamp(now)
	if u.group != nil && u.group.Value != nil {
		u.group.Value.CurrentStateTimestamp = stamp // offsets expire by it, so it has to be one that the clock can judge
	}
	u.appendTo(&change, c.StateLog(), stamp)
	c.storing = u
	seq, err := c.mu.Write(c.store, &change)
	c.storing = update{}
	if err != nil {
		return c.Unavailable(err)
	}
	c.apply(u, seq)
	return nil
}

func (c *Coordinator) apply(u update, seq storage.Seq) {
	c.seq = seq
	if id, changed := u.changedGroup(); changed {
		c.pending.add(id, seq, c.store.Durable())
	}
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
	if !r.Deleted && !r.IsDrop() && !c.consumer.Has(r.Group) {
		c.classic.ApplyOffset(r.Group)
	}
	if in != nil {
		c.offsets.Stage(in.producerID, r)
	} else {
		c.offsets.Apply(r)
	}
}
