package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/coordinator"
	"skerry/internal/coordinator/group/idle"
	"skerry/internal/coordinator/offsets"
	"skerry/protocol"
)

// idleGroups knows the groups that have been paged out: where each one's record is in the log, when it may expire, and
// which group should leave memory next. It stores nothing itself. Except for scan, it needs the coordinator's lock.
type idleGroups struct {
	shell  *coordinator.Shell
	topics *liveTopics

	index    coordinator.Index
	end      int64 // is above the offsets of all records in the index
	expiries idle.Schedule
	leaving  idle.Queue

	// No group is paged out once the index or the log has reached its limit.
	maxWeight   int
	maxLogBytes int64
}

func (ig *idleGroups) has(groupID string) bool {
	_, found := ig.index.Find(groupID)
	return found
}

// apply indexes the record of the batch at an offset, live and in recovery.
func (ig *idleGroups) apply(r *idle.Record, offset int64) {
	if r.Deleted {
		ig.index.Remove(r.Group)
		return
	}
	ig.index.Add(r.Group, offset, r.Weight())
	ig.end = offset + 1
	ig.expiries.Add(offset, r)
	if ig.lacksOffsets(r) {
		ig.expiries.Hasten(offset)
	}
}

// isVoid reports whether a block's topic has been deleted. Damage to the catalog can leave
// offsets in a topic that does not exist. Those have no id, and stay until they expire.
func (ig *idleGroups) isVoid(b idle.Block) bool {
	return b.TopicID != [16]byte{} && !ig.topics.isLive(b.TopicID)
}

// committed returns an idle group's offsets.
func (ig *idleGroups) committed(r *idle.Record) (records []offsets.Record) {
	for _, b := range r.Blocks {
		if ig.isVoid(b) {
			continue
		}
		for partition, position := range b.All {
			key := offsets.Key{Group: r.Group, Topic: b.Topic, Partition: partition}
			records = append(records, offsets.Record{Key: key, Position: position, TopicID: b.TopicID})
		}
	}
	return records
}

// lacksOffsets reports whether an idle group may have no offsets left.
func (ig *idleGroups) lacksOffsets(r *idle.Record) bool {
	return len(r.Blocks) == 0 || slices.ContainsFunc(r.Blocks, ig.isVoid)
}

// pack returns the record that holds an empty group.
func (ig *idleGroups) pack(from machines, groupID string) *idle.Record {
	r := &idle.Record{Group: groupID, Earliest: from.offsets.Earliest(groupID, from.usage(groupID).EmptySince)}
	add := func(key, value []byte) { r.Membership = append(r.Membership, protocol.Record{Key: key, Value: value}) }
	u := from.creation(groupID)
	r.Type, r.ProtocolType = "consumer", "consumer"
	if u.group != nil {
		r.Type, r.ProtocolType = "classic", u.group.Value.ProtocolType
		add(u.group.Encode())
	}
	for _, part := range u.consumer {
		add(part.Encode())
	}
	for _, packed := range from.offsets.Pack(groupID) {
		block := idle.Block{Packed: packed}
		if topic := ig.topics.Topic(packed.Topic); topic != nil {
			block.TopicID = topic.ID
		}
		r.Blocks = append(r.Blocks, block)
	}
	return r
}

// scan visits the durable records of idle groups in a range of the log, also those that have been superseded.
func (ig *idleGroups) scan(from, to int64, visit func(r *idle.Record, offset int64) error) error {
	return ig.shell.Scan(from, func(batch protocol.Batch) error {
		if batch.BaseOffset() >= to {
			return coordinator.ErrStopScan
		}
		r, err := idle.InBatch(batch)
		if r == nil {
			return err
		}
		return visit(r, batch.BaseOffset())
	})
}

func (ig *idleGroups) logSize() int64 {
	if log := ig.shell.Log(); log != nil {
		return log.Size()
	}
	return 0
}

// isFull reports whether the index or the log has no room for another group.
func (ig *idleGroups) isFull() bool {
	return ig.index.Weight() >= ig.maxWeight || ig.logSize() >= ig.maxLogBytes
}

func (ig *idleGroups) unreadable(err error) error {
	ig.shell.Warn("cannot read idle groups", "err", err)
	return kerr.CoordinatorNotAvailable
}
