package consumer

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
)

type topicID = [16]byte

type partition struct {
	topic topicID
	index int32
	since int32 // the epoch at which its holder was given it; 0 in a target
}

func (p partition) compare(other partition) int {
	return cmp.Or(bytes.Compare(p.topic[:], other.topic[:]), cmp.Compare(p.index, other.index))
}

// partitions is a sorted set. It is never changed in place, so drafts share it.
type partitions []partition

// setOf turns list into a set, and keeps its memory.
func setOf(list []partition) partitions {
	slices.SortFunc(list, partition.compare)
	return slices.CompactFunc(list, func(a, b partition) bool { return a.compare(b) == 0 })
}

func appendTopic(list []partition, topic topicID, indexes []int32) []partition {
	for _, index := range indexes {
		list = append(list, partition{topic: topic, index: index})
	}
	return list
}

func (s partitions) find(p partition) (partition, bool) {
	if i, found := slices.BinarySearchFunc(s, p, partition.compare); found {
		return s[i], true
	}
	return partition{}, false
}

func (s partitions) has(p partition) bool {
	_, found := s.find(p)
	return found
}

func (s partitions) overlaps(other partitions) bool { return slices.ContainsFunc(s, other.has) }

func (s partitions) split(test func(partition) bool) (pass, fail partitions) {
	for _, p := range s {
		if test(p) {
			pass = append(pass, p)
		} else {
			fail = append(fail, p)
		}
	}
	return pass, fail
}

func (s partitions) minus(other partitions) partitions {
	_, remaining := s.split(other.has)
	return remaining
}

func (s partitions) plus(other partitions) partitions { return setOf(slices.Concat(s, other)) }

// givenAt returns the same partitions, as given at an epoch.
func (s partitions) givenAt(epoch int32) partitions {
	given := slices.Clone(s)
	for i := range given {
		given[i].since = epoch
	}
	return given
}

func (s partitions) byTopic() iter.Seq2[topicID, partitions] {
	return func(yield func(topicID, partitions) bool) {
		for remaining := s; len(remaining) > 0; {
			n := 1
			for n < len(remaining) && remaining[n].topic == remaining[0].topic {
				n++
			}
			if !yield(remaining[0].topic, remaining[:n]) {
				return
			}
			remaining = remaining[n:]
		}
	}
}

func (s partitions) indexes() []int32 {
	indexes := make([]int32, len(s))
	for i, p := range s {
		indexes[i] = p.index
	}
	return indexes
}

// byName yields the partitions by topic name, for the topics that still exist.
func (s partitions) byName(topics Topics) iter.Seq2[string, partitions] {
	return func(yield func(string, partitions) bool) {
		for id, inTopic := range s.byTopic() {
			if name, found := topics.Name(id); found && !yield(name, inTopic) {
				return
			}
		}
	}
}
