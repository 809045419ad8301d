package protocol

import "math"

// NewGap returns a batch with no records, which leads consumers past offsets that have
// none, as those that compaction leaves do. It covers first..last, or as many as a batch can.
func NewGap(first, last int64, leaderEpoch int32) Batch {
	b := NewBatch(noTimestamp)
	b.setInt32(lastOffsetDeltaAt, int32(min(last-first, math.MaxInt32)))
	b.seal()
	b.Stamp(first, leaderEpoch)
	return b
}

// HasPlausibleHeader reports whether b has a header of format 2 that states a possible size. It is safe on any bytes.
func (b Batch) HasPlausibleHeader() bool {
	return len(b) >= BatchHeaderSize && b[magicAt] == batchMagic && b.Size() >= BatchHeaderSize &&
		b.LastOffsetDelta() >= 0 && b.Count() >= 0 && b.Count()-1 <= b.LastOffsetDelta()
}
