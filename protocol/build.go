package protocol

import (
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
)

// NewBatch returns an uncompressed batch with no producer id. It ignores the
// records' Offset and Timestamp: they count from 0, and all get timestampMillis.
func NewBatch(timestampMillis int64, records ...Record) Batch {
	b := make(Batch, BatchHeaderSize, BatchHeaderSize+roughSize(records))
	b[magicAt] = batchMagic
	b.setInt32(lastOffsetDeltaAt, int32(len(records)-1))
	b.setInt64(baseTimestampAt, timestampMillis)
	b.setInt64(maxTimestampAt, timestampMillis)
	b.setInt64(producerIDAt, -1)
	binary.BigEndian.PutUint16(b[producerEpochAt:], 0xffff)
	b.setInt32(baseSequenceAt, -1)
	b.setInt32(countAt, int32(len(records)))

	body := make([]byte, 0, 256)
	for i, record := range records {
		body = appendRecordStart(body[:0], 0, int32(i))
		body = kbin.AppendVarintBytes(body, record.Key)
		body = kbin.AppendVarintBytes(body, record.Value)
		body = kbin.AppendVarint(body, int32(len(record.Headers)))
		for _, header := range record.Headers {
			body = append(kbin.AppendVarint(body, int32(len(header.Key))), header.Key...)
			body = kbin.AppendVarintBytes(body, header.Value)
		}
		b = kbin.AppendVarintBytes(b, body)
	}
	b.finalize()
	return b
}

// roughSize is enough room for most records, so that a batch is allocated once.
func roughSize(records []Record) (size int) {
	const recordOverhead, headerOverhead = 16, 4
	for _, record := range records {
		size += recordOverhead + len(record.Key) + len(record.Value)
		for _, header := range record.Headers {
			size += headerOverhead + len(header.Key) + len(header.Value)
		}
	}
	return size
}

// appendRecordStart appends the fields between a record's length and its key.
func appendRecordStart(dst []byte, timestampDelta int64, offsetDelta int32) []byte {
	dst = append(dst, 0) // attributes, which have no use yet
	dst = kbin.AppendVarlong(dst, timestampDelta)
	return kbin.AppendVarint(dst, offsetDelta)
}

// NewGap returns a batch with no records, which moves consumers past a range of missing offsets. It covers first..last,
// or as much of that range as one batch can.
func NewGap(first, last int64, leaderEpoch int32) Batch {
	b := NewBatch(noTimestamp)
	b.setInt32(lastOffsetDeltaAt, int32(min(last-first, math.MaxInt32)))
	b.finalize()
	b.Stamp(first, leaderEpoch)
	return b
}

// IsGap reports whether b is from NewGap. A batch that compaction has emptied keeps its timestamp.
func (b Batch) IsGap() bool {
	return b.Count() == 0 && b.MaxTimestamp() == noTimestamp && b.ProducerID() < 0
}

// Extract returns a batch of just one record of b, in which a consumer sees it as it would in b.
func (b Batch) Extract(record Record) Batch {
	alone := NewBatch(record.Timestamp, record)
	alone.Stamp(record.Offset, b.LeaderEpoch())
	alone[attributesAt], alone[flagsAt] = b[attributesAt], b[flagsAt]&logAppendTimeFlag
	alone.finalize()
	return alone
}
