// Package offsets holds the offsets that groups have committed. It knows no
// group protocol, so all of them share it. It has no I/O, goroutines or clock,
// and is not safe for concurrent use.
package offsets

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// What each thing costs in memory besides its strings.
const (
	groupOverhead  = 96
	topicOverhead  = 80
	offsetOverhead = 72
)

// A Store holds every group's offsets. Only Apply, Stage and EndTransaction change it.
type Store struct {
	groups   map[string]*group
	bytes    int
	maxBytes int
	staging  staging
}

// Sorted slices take a fraction of the memory of maps, and give a stable order.
type group struct{ topics []topic }

type topic struct {
	name       string
	partitions []partition
}

type partition struct {
	index int32
	Position
}

func (g *group) find(name string) (int, bool) {
	return slices.BinarySearchFunc(g.topics, name, func(t topic, name string) int { return cmp.Compare(t.name, name) })
}

func (t *topic) find(index int32) (int, bool) {
	return slices.BinarySearchFunc(t.partitions, index, func(p partition, index int32) int { return cmp.Compare(p.index, index) })
}

// cost counts the names with every offset, though memory holds them once,
// because the log repeats them. So the limit also bounds the compacted log, and
// the tombstones of a deletion.
func cost(key Key, metadata string) int {
	return offsetOverhead + len(key.Group) + len(key.Topic) + len(metadata)
}

// New returns an empty Store that has room for about maxBytes.
func New(maxBytes int) *Store {
	return &Store{groups: map[string]*group{}, maxBytes: maxBytes}
}

// RoomFor reports the limit, if any, that refuses one group's commit. A commit
// that only moves existing offsets always fits.
func (s *Store) RoomFor(records []Record) error {
	growth := 0
	for i, r := range records {
		if old, ok := s.Get(r.Key); ok {
			growth += max(len(r.Metadata)-len(old.Metadata), 0)
			continue
		}
		growth += cost(r.Key, r.Metadata)
		if (i == 0 || records[i-1].Topic != r.Topic) && s.topic(r.Group, r.Topic) == nil {
			growth += topicOverhead
		}
		if i == 0 && s.groups[r.Group] == nil {
			growth += groupOverhead
		}
	}
	if growth > 0 && s.bytes+growth > s.maxBytes {
		return fmt.Errorf("the offsets of all groups would exceed %d bytes", s.maxBytes)
	}
	return nil
}

// Apply takes in a stored record, live and in recovery. It copies the strings that it keeps.
func (s *Store) Apply(r Record) {
	s.staging.yieldTo(r)
	if r.Deleted {
		s.remove(r.Key)
	} else {
		s.set(r.Key, r.Position)
	}
}

func (s *Store) set(key Key, to Position) {
	p := s.place(key)
	s.bytes += len(to.Metadata) - len(p.Metadata)
	metadata := p.Metadata
	if metadata != to.Metadata {
		metadata = strings.Clone(to.Metadata)
	}
	p.Position = to
	p.Metadata = metadata
}

// place finds or makes the place of an offset.
func (s *Store) place(key Key) *partition {
	g := s.groups[key.Group]
	if g == nil {
		g = new(group)
		s.groups[strings.Clone(key.Group)] = g
		s.bytes += groupOverhead
	}
	i, found := g.find(key.Topic)
	if !found {
		g.topics = slices.Insert(g.topics, i, topic{name: strings.Clone(key.Topic)})
		s.bytes += topicOverhead
	}
	t := &g.topics[i]
	if i, found = t.find(key.Partition); !found {
		t.partitions = slices.Insert(t.partitions, i, partition{index: key.Partition})
		s.bytes += cost(key, "")
	}
	return &t.partitions[i]
}

func (s *Store) remove(key Key) {
	t := s.topic(key.Group, key.Topic)
	if t == nil {
		return
	}
	if i, found := t.find(key.Partition); found {
		s.bytes -= cost(key, t.partitions[i].Metadata)
		t.partitions = without(t.partitions, i)
	}
	g := s.groups[key.Group]
	if len(t.partitions) == 0 {
		i, _ := g.find(key.Topic)
		g.topics = without(g.topics, i)
		s.bytes -= topicOverhead
	}
	if len(g.topics) == 0 {
		delete(s.groups, key.Group)
		s.bytes -= groupOverhead
	}
}

// without deletes an element, and gives back capacity once most of it is unused.
func without[T any](s []T, i int) []T {
	if s = slices.Delete(s, i, i+1); len(s) < cap(s)/4 {
		return slices.Clone(s)
	}
	return s
}

func (s *Store) topic(groupID, name string) *topic {
	if g := s.groups[groupID]; g != nil {
		if i, found := g.find(name); found {
			return &g.topics[i]
		}
	}
	return nil
}

// Get returns an offset, if it has been committed.
func (s *Store) Get(key Key) (Position, bool) {
	if t := s.topic(key.Group, key.Topic); t != nil {
		if i, found := t.find(key.Partition); found {
			return t.partitions[i].Position, true
		}
	}
	return Position{}, false
}

// All yields a group's offsets in order of topic and partition.
func (s *Store) All(groupID string) iter.Seq2[Key, Position] {
	return func(yield func(Key, Position) bool) {
		g := s.groups[groupID]
		if g == nil {
			return
		}
		for _, t := range g.topics {
			for _, p := range t.partitions {
				if !yield(Key{Group: groupID, Topic: t.name, Partition: p.index}, p.Position) {
					return
				}
			}
		}
	}
}

// KeysOfGroup returns the keys of all of a group's offsets.
func (s *Store) KeysOfGroup(groupID string) (keys []Key) {
	for key := range s.All(groupID) {
		keys = append(keys, key)
	}
	if s.staging.byGroup[groupID] == 0 {
		return keys
	}
	return s.appendOnlyStaged(keys, func(key Key) bool { return key.Group == groupID })
}

// KeysOfTopics returns the keys of every group's offsets in some topics.
func (s *Store) KeysOfTopics(names map[string]bool) (keys []Key) {
	for groupID, g := range s.groups {
		for _, t := range g.topics {
			if !names[t.name] {
				continue
			}
			for _, p := range t.partitions {
				keys = append(keys, Key{Group: groupID, Topic: t.name, Partition: p.index})
			}
		}
	}
	return s.appendOnlyStaged(keys, func(key Key) bool { return names[key.Topic] })
}
