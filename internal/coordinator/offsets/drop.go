package offsets

import (
	"maps"
	"slices"
	"strings"
)

// The offsets in a topic are deleted in the same commit as the topic. If their tombstones would not fit in one
// commit, a drop record stands for them. It has no group and the partition -1, and voids all earlier offsets in its
// topic. Their tombstones follow later, and the drop record's own tombstone comes last.

const dropPartition = -1

// A droppedBlock holds offsets that are void, and still in the log.
type droppedBlock struct {
	groupID string
	*block
}

// IsDrop reports whether a key is that of a drop, and so of no group's offset.
func (k Key) IsDrop() bool { return k.Partition == dropPartition && k.Group == "" }

func dropKey(topic string) Key { return Key{Topic: topic, Partition: dropPartition} }

// Deletion returns the records that delete every group's offsets in some topics.
// It uses drops if the tombstones would cost more than maxBytes.
func (s *Store) Deletion(topics map[string]bool, maxBytes int, now int64) (drops []Record, tombstones []Key) {
	inTopics := func(key Key) bool { return topics[key.Topic] }
	bytes := 0
	for _, g := range s.groups {
		for _, b := range g.blocks {
			if topics[b.topic] {
				bytes += b.cost
			}
		}
	}
	if bytes > maxBytes {
		for topic := range topics {
			drops = append(drops,
				Record{Key: dropKey(topic), Position: Position{Offset: -1, CommittedAt: now, ExpiresAt: NoExpiry}})
		}
		for key := range s.staging.byKey {
			if inTopics(key) {
				tombstones = append(tombstones, key)
			}
		}
		return drops, tombstones
	}
	for groupID, g := range s.groups {
		for _, b := range g.blocks {
			if topics[b.topic] {
				tombstones = droppedBlock{groupID, b}.appendKeys(tombstones)
			}
		}
	}
	return nil, s.appendOnlyStaged(tombstones, inTopics)
}

func (d droppedBlock) appendKeys(keys []Key) []Key {
	for p := range d.all {
		keys = append(keys, Key{Group: d.groupID, Topic: d.topic, Partition: p.index})
	}
	return keys
}

func (s *Store) applyDrop(r Record) {
	if r.Deleted {
		s.Swept(r.Topic, len(s.dropped[r.Topic]))
		delete(s.dropped, r.Topic)
		return
	}
	dropped := s.dropped[r.Topic]
	for groupID, g := range s.groups {
		first, _ := g.find(Key{Topic: r.Topic})
		for first < len(g.blocks) && g.blocks[first].topic == r.Topic {
			s.pack(g.blocks[first])
			dropped = append(dropped, droppedBlock{groupID, g.blocks[first]})
			s.detach(groupID, first)
		}
	}
	s.dropped[strings.Clone(r.Topic)] = dropped
}

// Dropped returns the topics whose drops are still in the log.
func (s *Store) Dropped() []string { return slices.Collect(maps.Keys(s.dropped)) }

// Sweep returns about maxBytes of the next tombstones for a drop, and how many blocks they cover, for Swept.
// It returns neither if the rest must wait: a transaction that aborts would leave an old record uncovered.
func (s *Store) Sweep(topic string, maxBytes int) (tombstones []Key, blocks int) {
	dropped, found := s.dropped[topic]
	if found && len(dropped) == 0 {
		return []Key{dropKey(topic)}, 0
	}
	committedAgain := func(key Key) bool { _, ok := s.Get(key); return ok }
	for _, d := range slices.Backward(dropped) {
		keys := slices.DeleteFunc(d.appendKeys(nil), committedAgain)
		if maxBytes <= 0 || slices.ContainsFunc(keys, s.IsStaged) {
			break
		}
		tombstones, blocks, maxBytes = append(tombstones, keys...), blocks+1, maxBytes-d.cost
	}
	return tombstones, blocks
}

// Swept forgets the blocks of the last Sweep, once its tombstones are stored.
func (s *Store) Swept(topic string, blocks int) {
	if blocks == 0 {
		return
	}
	dropped := s.dropped[topic]
	left := len(dropped) - blocks
	for _, d := range dropped[left:] {
		s.bytes -= blockOverhead + len(topic) + d.packedCost()
	}
	s.dropped[topic] = slices.Delete(dropped, left, len(dropped))
}
