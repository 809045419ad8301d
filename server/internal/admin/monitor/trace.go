package monitor

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"skerry/internal/broker/committed"
	"skerry/internal/coordinator/group"
	"skerry/internal/health"
	"skerry/protocol"
	"skerry/storage"
)

// maxTracedBytes bounds the memory for a record, of which only the headers matter.
const maxTracedBytes = 8 << 20

// Trace tells where a record is, if its partition exists. It may wait for the bucket.
func (m *Monitor) Trace(topic string, partition int32, offset int64) (t health.Trace, found bool) {
	log := m.State.Catalog.Topic(topic).Partition(partition)
	if log == nil {
		return t, false
	}
	bounds, tiers := log.Bounds(), log.Tiers()
	t = health.Trace{
		Topic: topic, Partition: partition, Offset: offset, StartOffset: bounds.Start, EndOffset: bounds.End,
	}
	var record *protocol.Record
	if t.State, record = examine(log, bounds, offset); record != nil {
		t.Timestamp = new(time.UnixMilli(record.Timestamp))
	}
	stored := t.State != health.Deleted && t.State != health.NotWritten && t.State != health.Compacted
	t.OnDisk = stored && offset >= tiers.LocalStart
	if m.State.Tier != nil {
		t.InBucket = new(stored && offset < tiers.TieredEnd)
	}
	t.Upstreams = m.State.Forwarder.Trace(&t, record)
	t.Groups = m.readersOf(&t)
	return t, true
}

var errSeen = errors.New("seen")

// examine says what an offset holds, and returns the record's time and headers if it has one.
func examine(log *storage.Log, bounds storage.Bounds, offset int64) (state string, record *protocol.Record) {
	switch {
	case offset < bounds.Start:
		return health.Deleted, nil
	case offset >= bounds.End:
		return health.NotWritten, nil
	}
	var transactional, control bool
	err := log.Scan(offset, func(batch protocol.Batch) error {
		transactional, control = batch.IsTransactional(), batch.IsControl()
		return errors.Join(errSeen, batch.RecordsWithin(maxTracedBytes, func(r protocol.Record, _ bool) bool {
			if r.Offset == offset {
				record = &protocol.Record{Offset: r.Offset, Timestamp: r.Timestamp}
				for _, h := range r.Headers {
					record.Headers = append(record.Headers,
						protocol.RecordHeader{Key: slices.Clone(h.Key), Value: slices.Clone(h.Value)})
				}
			}
			return r.Offset < offset
		}))
	})
	switch {
	case err != nil && !errors.Is(err, errSeen):
		return health.Unreadable, nil
	case record == nil:
		return health.Compacted, nil
	case control:
		return health.Marker, record
	case offset >= bounds.Stable:
		return health.Undecided, record
	case transactional:
		return outcome(log, offset), record
	}
	return health.Committed, record
}

// outcome tells how the transaction that holds a stable offset ended. It waits for the bucket.
func outcome(log *storage.Log, offset int64) string {
	state := health.Aborted
	_, err := committed.Each(context.Background(), log, offset, offset+1, maxTracedBytes,
		func(protocol.Record, bool) bool {
			state = health.Committed
			return false
		})
	if err != nil || offset < log.Bounds().Start {
		return health.Unreadable
	}
	return state
}

func (m *Monitor) readersOf(t *health.Trace) []health.Reader {
	readers := []health.Reader{}
	var status group.Status
	names := m.State.Groups.Names()
	slices.Sort(names)
	for _, name := range names {
		m.State.Groups.Status(name, time.Unix(math.MaxInt32, 0), &status)
		for _, at := range status.Offsets {
			if at.Topic == t.Topic && at.Partition == t.Partition {
				readers = append(readers, health.Reader{Group: name, Offset: at.Offset, Passed: at.Offset > t.Offset})
			}
		}
	}
	return readers
}
