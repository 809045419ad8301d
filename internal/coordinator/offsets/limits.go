package offsets

import (
	"fmt"
	"slices"
)

// Real offsets always pack into fewer bytes than these, for each block and each offset. Random numbers take three
// times as many.
const movingBlockBytes, movingOffsetBytes = 32, 10

// Held returns the bytes that count against the limit, and that limit.
func (s *Store) Held() (bytes, limit int) { return s.bytes, s.maxBytes }

// RoomFor reports the limit, if any, that refuses one group's commit. A commit
// that only moves existing offsets fits, unless they are moved so as to take more memory.
func (s *Store) RoomFor(records []Record) error {
	growth, overhead := 0, 0
	for i, r := range records {
		if old, ok := s.Get(r.Key); ok {
			growth += max(len(r.Metadata)-len(old.Metadata), 0)
			continue
		}
		growth += cost(r.Key, r.Metadata)
		sameBlock := i > 0 && records[i-1].Topic == r.Topic && blockOf(records[i-1].Partition) == blockOf(r.Partition)
		if !sameBlock && s.block(r.Key) == nil {
			overhead += blockOverhead + len(r.Topic)
		}
		if i == 0 && s.groups[r.Group] == nil {
			overhead += groupOverhead + len(r.Group)
		}
	}
	if growth > 0 && s.bytes+growth+overhead > s.maxBytes || s.bytes > s.maxBytes && s.packsWorse(records) {
		return fmt.Errorf("the offsets of all groups would exceed %d bytes", s.maxBytes)
	}
	if growth > 0 && s.groups[records[0].Group] != nil && s.groups[records[0].Group].cost+growth > s.maxBytes {
		return fmt.Errorf("the group's offsets would exceed %d bytes in the log", s.maxBytes)
	}
	return nil
}

// packsWorse reports whether changing existing offsets would make a packed block larger than before, and larger than
// real offsets make it.
func (s *Store) packsWorse(records []Record) bool {
	moved := map[*block][]partition{}
	for _, r := range records {
		b := s.block(r.Key)
		if moved[b] == nil {
			moved[b] = slices.Collect(b.all)
		}
		i, _ := slices.BinarySearchFunc(moved[b], r.Partition, byIndex)
		moved[b][i].Position = r.Position
	}
	for b, after := range moved {
		size := numberBytes(after)
		if size > movingBlockBytes+movingOffsetBytes*len(after) && size > numberBytes(slices.Collect(b.all)) {
			return true
		}
	}
	return false
}

// numberBytes clears the partitions' metadata, which has a check of its own, and returns their packed size.
func numberBytes(partitions []partition) int {
	for i := range partitions {
		partitions[i].Metadata = ""
	}
	return len(appendPacked(nil, partitions))
}
