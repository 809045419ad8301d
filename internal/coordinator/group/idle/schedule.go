package idle

import (
	"slices"

	"skerry/internal/coordinator/offsets"
)

// RangeOffsets is the length of the ranges of the log that a Schedule knows.
const RangeOffsets = 1 << 16

// A Schedule knows which ranges of the log may hold a group that has expired, so that expiry reads no others.
// The zero Schedule is empty.
type Schedule struct {
	ranges map[int64]summary // by first offset
}

type summary struct {
	earliest offsets.Earliest
	topics   uint64 // has the topicBit of each
	due      bool
}

func topicBit(id [16]byte) uint64 { return 1 << (id[len(id)-1] % 64) }

func (s *Schedule) change(offset int64, change func(*summary)) {
	if s.ranges == nil {
		s.ranges = map[int64]summary{}
	}
	start := offset - offset%RangeOffsets
	sum, found := s.ranges[start]
	if !found {
		sum.earliest = offsets.Never
	}
	change(&sum)
	s.ranges[start] = sum
}

// Add notes the record at an offset.
func (s *Schedule) Add(offset int64, r *Record) {
	s.change(offset, func(sum *summary) {
		sum.earliest = sum.earliest.With(r.Earliest)
		for _, b := range r.Blocks {
			sum.topics |= topicBit(b.TopicID)
		}
	})
}

// Hasten makes the range of an offset due.
func (s *Schedule) Hasten(offset int64) { s.change(offset, func(sum *summary) { sum.due = true }) }

// DropTopic makes the ranges due that may have offsets in a topic.
func (s *Schedule) DropTopic(id [16]byte) {
	for start, sum := range s.ranges {
		if sum.topics&topicBit(id) != 0 {
			s.Hasten(start)
		}
	}
}

// TakeDue forgets the ranges that are due, and returns their starts. The caller adds the records that stay.
func (s *Schedule) TakeDue(retention *offsets.Retention) (starts []int64) {
	for start, sum := range s.ranges {
		if sum.due || retention.Reached(sum.earliest) {
			starts = append(starts, start)
			delete(s.ranges, start)
		}
	}
	slices.Sort(starts)
	return starts
}
