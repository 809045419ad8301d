package share

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/share/delays"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
	"skerry/storage"
)

// The records of __share_group_state, where a null value deletes:
//
//	key  groupKey(2) group                               value  version(2) createdAt packedAt packed
//	key  queueKey(2) group topicID(16) partition(4)      value  version(2) state
//
// A state is whole, so compaction leaves one record for each queue. It is
//
//	partitions window freshLog mergedLog index
//
// in varints. A group's record of version 1 has only that version, and packed_format.go has the rest of a later one.
// The keys' numbers are far from Kafka's, whose format this is not.
const (
	groupKey     = 1000
	queueKey     = 1001
	valueVersion = 1
	groupVersion = 2
)

// state is the part of a queue that is stored.
type state struct {
	// partitions is how many its topic had when the group began on it. Later ones are read from their start.
	partitions int32
	window     window.Window
	levels     [1 + delays.Merged]storage.LogID // 0 until a record is delayed or given an expiry
	index      delays.Index
}

// groupRecord returns a group's record, or its tombstone for nil.
func groupRecord(id string, l *groupInfo) protocol.Record {
	r := protocol.Record{Key: kbin.AppendString(kbin.AppendInt16(nil, groupKey), id)}
	if l != nil {
		r.Value = kbin.AppendVarlong(kbin.AppendVarlong(kbin.AppendInt16(nil, groupVersion), l.createdAt), l.packedAt)
		r.Value = append(r.Value, l.packed...)
	}
	return r
}

func decodeGroupInfo(value []byte) (l groupInfo, err error) {
	in := &kbin.Reader{Src: value}
	if version, err := readVersion(in, groupVersion); err != nil || version == 1 {
		return l, err
	}
	l.createdAt, l.packedAt = in.Varlong(), in.Varlong()
	l.packed = in.Src
	if !in.Ok() {
		return l, in.Complete()
	}
	return l, unpack(l.packed, func(Partition, state) {})
}

// record returns a queue's record, or its tombstone for nil.
func (q *queue) record(s *state) protocol.Record {
	key := kbin.AppendString(kbin.AppendInt16(nil, queueKey), q.group)
	r := protocol.Record{Key: kbin.AppendInt32(kbin.AppendUuid(key, q.TopicID), q.Index)}
	if s != nil {
		r.Value = s.window.AppendTo(kbin.AppendVarint(kbin.AppendInt16(make([]byte, 0, 64), valueVersion),
			s.partitions))
		r.Value = kbin.AppendVarlong(r.Value, int64(s.levels[delays.Fresh]))
		r.Value = kbin.AppendVarlong(r.Value, int64(s.levels[delays.Merged]))
		r.Value = s.index.AppendTo(r.Value)
	}
	return r
}

func readVersion(in *kbin.Reader, ours int16) (version int16, err error) {
	switch version = in.Int16(); {
	case version > ours:
		return 0, fmt.Errorf("its format is %d and ours is %d, so %w", version, ours, catalog.ErrNewer)
	case version < 1:
		return 0, errors.New("it has no version")
	}
	return version, nil
}

func decodeState(value []byte) (s state, err error) {
	in := &kbin.Reader{Src: value}
	if _, err := readVersion(in, valueVersion); err != nil {
		return s, err
	}
	s.partitions, s.window = in.Varint(), window.Read(in)
	s.levels[delays.Fresh], s.levels[delays.Merged] = storage.LogID(in.Varlong()), storage.LogID(in.Varlong())
	s.index = delays.Read(in)
	return s, in.Complete()
}

// A decodedRecord is a decoded record of the log. It is about a queue if it has a partition, and otherwise about a
// group.
type decodedRecord struct {
	group     string
	partition *Partition
	groupInfo groupInfo
	state     state
	// skipped is true if the key's latest value cannot be decoded. A queue's state is then an earlier one, or zero.
	skipped bool
}

// decodeRecord copies what it keeps. For a tombstone it decodes only the key.
func decodeRecord(key, value []byte) (r decodedRecord, err error) {
	in := kbin.Reader{Src: key}
	kind := in.Int16()
	if in.Ok() && kind != groupKey && kind != queueKey {
		return r, fmt.Errorf("its kind is unknown, so %w", catalog.ErrNewer)
	}
	r.group = in.String()
	if kind == queueKey {
		r.partition = &Partition{in.Uuid(), in.Int32()}
	}
	if err := in.Complete(); err != nil {
		return r, err
	}
	switch {
	case value == nil:
	case kind == queueKey:
		r.state, err = decodeState(value)
	default:
		r.groupInfo, err = decodeGroupInfo(bytes.Clone(value))
	}
	if err != nil {
		return decodedRecord{group: r.group, partition: r.partition, skipped: true}, err
	}
	return r, nil
}

// replay restores the groups and queues from the latest record of each.
func (reg *registry) replay() error {
	latest := map[string]decodedRecord{}
	err := reg.env.shell.Load(func(batch protocol.Batch) error {
		return reg.env.shell.Records(batch, func(key, value []byte) error {
			r, err := decodeRecord(key, value)
			switch {
			case value == nil:
				delete(latest, string(key))
			case r.skipped:
				r.state = latest[string(key)].state
				latest[string(key)] = r
			case err == nil:
				latest[string(key)] = r
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	for _, r := range latest {
		if err := reg.restore(r); err != nil {
			return fmt.Errorf("restore the share group %q: %w (nothing was deleted)", r.group, err)
		}
	}
	return nil
}

func (reg *registry) restore(r decodedRecord) error {
	id, s := r.group, r.state
	if reg.groups[id] == nil {
		reg.groups[id] = map[Partition]*queue{}
		reg.infos.set(id, groupInfo{})
		reg.names.Reserve(id)
	}
	if r.partition == nil {
		reg.infos.set(id, r.groupInfo)
		if r.skipped {
			reg.skipped[id] = true
		}
		return nil
	}
	p := *r.partition
	if r.skipped {
		s = reg.env.stateAfterSkip(p, s)
	} else if err := reg.env.alignLevels(&s); err != nil {
		return err
	}
	s.window.Resume(reg.env.now(), policyOf(reg.env.topics.Group(id)))
	q := reg.env.newQueue(id, reg.env.topics.TopicByID(p.TopicID), p, s)
	if err := q.resumeLevels(); err != nil {
		return err
	}
	reg.add(q)
	return nil
}
