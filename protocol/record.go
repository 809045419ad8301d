package protocol

import (
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Record is one record of a batch. A nil Key or Value is Kafka's null, which
// differs from an empty one: a record with a nil Value is a tombstone.
type Record struct {
	Offset, Timestamp int64
	Key, Value        []byte
	Headers           []RecordHeader
}

// RecordHeader is one of a record's headers.
type RecordHeader struct {
	Key, Value []byte
}

// headerBytes is the size of a RecordHeader in memory, where on the wire it can be two.
const headerBytes = 48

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
	b.seal()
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

// Records calls yield with each record until it returns false. A record's
// bytes are valid during the call, which must not read another batch, because
// decompressors are few. A compressed batch is read as a stream, but each record
// is held whole, so prefer Keys for batches that clients wrote.
func (b Batch) Records(yield func(Record) bool) error {
	return b.RecordsWithin(math.MaxInt, func(r Record, _ bool) bool { return yield(r) })
}

// RecordsWithin is Records in bounded memory. A record that would take more than
// maxBytes is not whole: it comes as from Keys.
func (b Batch) RecordsWithin(maxBytes int, yield func(r Record, whole bool) bool) error {
	var headers []RecordHeader
	return b.scan(func(s *scanner) bool {
		record, whole := s.record(s.holdKey()), s.size <= int64(maxBytes)
		if whole {
			record.Value, headers, whole = s.holdRest(headers[:0], maxBytes/headerBytes)
			record.Headers = headers
		} else {
			s.skipRest()
		}
		return s.in.Err() == nil && yield(record, whole)
	})
}

// Keys is Records in bounded memory: it reads past values and headers. Value is
// nil for a tombstone and empty for any other record.
func (b Batch) Keys(yield func(Record) bool) error {
	return b.scan(func(s *scanner) bool {
		record := s.record(s.holdKey())
		s.skipRest()
		return s.in.Err() == nil && yield(record)
	})
}
