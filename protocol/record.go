package protocol

import (
	"cmp"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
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

const (
	// headerBytes is the size of a RecordHeader in memory. On the wire a header can take as little as two bytes.
	headerBytes = 48
	// maxSelectedHeaders limits the headers of a copied record to 1 MiB of memory.
	maxSelectedHeaders = 1 << 20 / headerBytes
)

var errTooManyHeaders = Errorf(kerr.InvalidRecord, "A record has more than %d headers.", maxSelectedHeaders)

// Records calls yield with each record until it returns false. A record's
// bytes are valid during the call, which must not read another batch, because
// decompressors are few. A compressed batch is read as a stream, but each record
// is held whole, so use Keys, RecordsWithin or Select for batches that clients wrote.
func (b Batch) Records(yield func(Record) bool) error {
	return b.RecordsWithin(math.MaxInt, func(r Record, _ bool) bool { return yield(r) })
}

// RecordsWithin is like Records, in bounded memory. A record that would take more than maxBytes is yielded without its
// value and headers, as Keys would yield it, and whole is then false.
func (b Batch) RecordsWithin(maxBytes int, yield func(r Record, whole bool) bool) error {
	return b.records(nil, maxBytes, maxBytes/headerBytes, yield)
}

// Select is like Records, but yields only the records that want accepts by their offset and decompressed size. It skips
// the others without holding them, and fails at a record whose headers would take over 1 MiB.
func (b Batch) Select(want func(offset, size int64) bool, yield func(Record) bool) error {
	var refused error
	err := b.records(want, math.MaxInt, maxSelectedHeaders, func(r Record, whole bool) bool {
		if !whole {
			refused = errTooManyHeaders
		}
		return whole && yield(r)
	})
	return cmp.Or(err, refused)
}

// records yields the records that want accepts, or all if want is nil. A record is whole if it is within both limits.
func (b Batch) records(
	want func(offset, size int64) bool, maxBytes, maxHeaders int, yield func(r Record, whole bool) bool,
) error {
	var headers []RecordHeader
	return b.scan(func(s *scanner) bool {
		if want != nil && !want(b.BaseOffset()+int64(s.offsetDelta), s.size) {
			s.skipKey()
			s.skipRest()
			return true
		}
		record, whole := s.readRecord(&headers, maxBytes, maxHeaders)
		return s.in.Err() == nil && yield(record, whole)
	})
}

// readRecord reads the remainder of the current record, and reuses the slice of headers.
func (s *scanner) readRecord(headers *[]RecordHeader, maxBytes, maxHeaders int) (record Record, whole bool) {
	record = s.record(s.readKey())
	if s.size > int64(maxBytes) {
		s.skipRest()
		return record, false
	}
	record.Value, *headers, whole = s.readRest((*headers)[:0], maxHeaders)
	record.Headers = *headers
	return record, whole
}

// Keys is like Records, in bounded memory: it skips values and headers. Value is nil for a tombstone, and empty for any
// other record.
func (b Batch) Keys(yield func(Record) bool) error {
	return b.scan(func(s *scanner) bool {
		record := s.record(s.readKey())
		s.skipRest()
		return s.in.Err() == nil && yield(record)
	})
}
