package txn

import (
	"slices"
	"time"

	"skerry/internal/catalog/topicname"
	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
	"skerry/storage"
)

// coordinatorEpoch goes in every marker. There is one coordinator, and no earlier one to fence.
const coordinatorEpoch = 0

// OffsetsPartition is the one that a transaction writes its groups' offsets to.
var OffsetsPartition = state.Partition{Topic: topicname.Offsets}

// write hands a step to storage, and returns the offset of its record.
func (c *Coordinator) write(now time.Time, step state.Step) (seq storage.Seq, offset int64, err error) {
	key, value := step.Record.Encode()
	batch := protocol.NewBatch(c.store.Clock().Stamp(now), protocol.Record{Key: key, Value: value})
	if len(step.Markers.Partitions) == 0 {
		// Append starts no commit, so a partition that a write adds to its transaction shares the commit of that
		// write.
		stored, err := c.shell.Log().Append(batch, c.store.Clock().Stamp(now))
		c.shell.Observe(stored.Seq)
		return stored.Seq, stored.Offset, err
	}
	var change storage.Change
	change.Append(c.shell.Log(), batch)
	seq, err = c.applyWithMarkers(now, &change, step.Markers)
	return seq, batch.BaseOffset(), err
}

func (c *Coordinator) applyWithMarkers(now time.Time, change *storage.Change, e state.Markers) (storage.Seq, error) {
	change.SkipDeleted()
	for _, p := range e.Partitions {
		if log := c.topics.Topic(p.Topic).Partition(p.Index); log != nil {
			change.Append(log, protocol.NewMarker(e.Producer.ID, e.Producer.Epoch, e.Commit, coordinatorEpoch,
				c.store.Clock().Stamp(now)))
		}
	}
	if slices.Contains(e.Partitions, OffsetsPartition) {
		seq, err := c.groups.EndTransaction(change, e.Producer.ID, e.Commit)
		c.shell.Observe(seq)
		return seq, err
	}
	return c.shell.Apply(change)
}

// replay applies the whole log.
func (c *Coordinator) replay() error {
	now := time.Now()
	return c.shell.Load(func(batch protocol.Batch) error {
		return c.decode(batch, func(r *state.Record) { c.apply(now, r, batch.BaseOffset()) })
	})
}

// decode visits the records of a batch of the log.
func (c *Coordinator) decode(batch protocol.Batch, visit func(*state.Record)) error {
	return c.shell.Records(batch, func(key, value []byte) error {
		r, err := state.Decode(key, value)
		if err == nil {
			visit(r)
		}
		return err
	})
}
