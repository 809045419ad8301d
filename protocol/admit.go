package protocol

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/clock"
)

const (
	firstZstdProduceVersion = 7
	// maxRecordErrors is how many of a refused batch's bad records are named.
	maxRecordErrors = 100
)

// Rules are what a topic demands of produced batches.
type Rules struct {
	// MaxBatchBytes limits a batch as sent, and again after recompression. Zero is no limit.
	MaxBatchBytes int
	// MaxRecordBytes limits each record of a compressed batch, once decompressed. Zero is no limit.
	MaxRecordBytes int64
	// RequireKeys refuses records with a null key, as a compacted topic does.
	RequireKeys bool
	// LogAppendTime replaces the producer's timestamps with the broker's time.
	LogAppendTime bool
	// MaxMillisBefore and MaxMillisAfter limit how far a producer's timestamp may
	// lie from the broker's time. Here zero means zero, and math.MaxInt64 is no limit.
	MaxMillisBefore, MaxMillisAfter int64
	// Recompress converts batches of any other codec to Codec, at Level as Kafka
	// counts that codec's levels. Level 0 is the codec's default.
	Recompress bool
	Codec      Codec
	Level      int
}

// CheckSize refuses a batch by its size alone, for a caller that would rather not read it.
func (r *Rules) CheckSize(batchBytes int) error {
	if r.MaxBatchBytes > 0 && batchBytes > r.MaxBatchBytes {
		return Errorf(kerr.MessageTooLarge,
			"The record batch is %d bytes, and the topic's max.message.bytes allows %d.", batchBytes, r.MaxBatchBytes)
	}
	return nil
}

// Admit checks one partition's records from a Produce request, and returns the batch to append. Unless the batch had to
// be recompressed, the result is records itself, with its header corrected in place. Every error is an *Error.
func (r *Rules) Admit(records []byte, produceVersion int16, nowMillis int64) (Batch, error) {
	b := Batch(records)
	if err := checkFraming(b, produceVersion); err != nil {
		return nil, err
	}
	if err := r.checkHeader(b); err != nil {
		return nil, err
	}
	maxTimestamp, ownFlags, err := r.checkRecords(b, nowMillis)
	if err != nil {
		return nil, err
	}

	// Some producers leave the header's timestamp at -1, and retention depends on it.
	flags := b[flagsAt] &^ logAppendTimeFlag
	if r.LogAppendTime {
		flags, maxTimestamp = flags|logAppendTimeFlag, nowMillis
	}
	ownFlags |= b[attributesAt] &^ (scheduledFlag | undatedFlag)
	if flags != b[flagsAt] || maxTimestamp != b.MaxTimestamp() || ownFlags != b[attributesAt] {
		b[attributesAt], b[flagsAt] = ownFlags, flags
		b.setInt64(maxTimestampAt, maxTimestamp)
		b.finalize()
	}
	if r.Recompress && r.Codec != b.Codec() {
		return r.recompress(b)
	}
	return b, nil
}

// checkFraming demands exactly one batch. Here and in checkHeader the order is
// Kafka's, so that a batch with two faults gets the same code.
func checkFraming(b Batch, produceVersion int16) error {
	const smallestOldBatch = 26 // in format 0
	switch {
	case len(b) >= leaderEpochAt && b.Size() < smallestOldBatch:
		return Errorf(kerr.CorruptMessage, "The record batch states an impossible size of %d bytes.", b.Size())
	case len(b) > magicAt && b[magicAt] > batchMagic:
		return Errorf(kerr.CorruptMessage, "The record batch has the unknown magic %d.", b[magicAt])
	case len(b) <= magicAt || b.Size() > len(b):
		return Errorf(kerr.InvalidRecord, "A Produce request must have one whole record batch per partition.")
	case b[magicAt] != batchMagic:
		return Errorf(kerr.InvalidRecord, "The record batch has magic %d, and only 2 is accepted.", b[magicAt])
	case b.Codec() == Zstd && produceVersion < firstZstdProduceVersion:
		return Errorf(kerr.UnsupportedCompressionType, "zstd needs Produce version %d or later.",
			firstZstdProduceVersion)
	case b.Size() < len(b):
		return Errorf(kerr.InvalidRecord, "A Produce request must have exactly one record batch per partition.")
	}
	return nil
}

func (r *Rules) checkHeader(b Batch) error {
	if b.BaseOffset() != 0 {
		return Errorf(kerr.InvalidRecord, "The record batch has base offset %d, which must be 0.", b.BaseOffset())
	}
	if err := r.CheckSize(len(b)); err != nil {
		return err
	}
	switch {
	case !b.ChecksumOK():
		return Errorf(kerr.CorruptMessage, "The record batch does not match its checksum.")
	case b.Count() <= 0 || b.Count()-1 != b.LastOffsetDelta():
		return Errorf(kerr.InvalidRecord,
			"The record batch has %d records and a last offset delta of %d.", b.Count(), b.LastOffsetDelta())
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return Errorf(kerr.InvalidRecord, "The record batch has a producer id and the negative sequence %d.",
			b.BaseSequence())
	case b.IsControl():
		return Errorf(kerr.InvalidRecord, "Clients may not write control records.")
	case b.Codec() > Zstd:
		return Errorf(kerr.InvalidRecord, "The record batch is compressed with the unknown %s.", b.Codec())
	}
	return nil
}

// checkRecords reads every record. It returns their latest timestamp, and which of Skerry's own flags the batch needs.
func (r *Rules) checkRecords(b Batch, nowMillis int64) (maxTimestamp int64, ownFlags byte, err error) {
	var s scanner
	if err := s.openWithin(b, r.MaxBatchBytes); err != nil {
		return 0, 0, err
	}
	defer s.close()

	var refused refusedRecords
	earliest, latest := r.timeWindow(nowMillis)
	maxTimestamp = noTimestamp
	minTimestamp := int64(math.MaxInt64)
	for i := int32(0); s.next(); i++ {
		if s.decoder != nil && r.MaxRecordBytes > 0 && s.size > r.MaxRecordBytes {
			return 0, 0, Errorf(kerr.InvalidRecord,
				"Record %d inflates to %d bytes, and max.decompressed.message.bytes allows %d.",
				i, s.size, r.MaxRecordBytes)
		}
		// Compaction holds each key in memory, so a compressed key may be no larger than an uncompressed one could be.
		if s.keyLength > minKeyLimit && s.keyLength > r.MaxBatchBytes && s.decoder != nil {
			return 0, 0, Errorf(kerr.MessageTooLarge,
				"The key of record %d inflates to %d bytes, which is more than max.message.bytes.", i, s.keyLength)
		}
		s.skipKey()
		timestamp := s.createTime()
		countFrom := timestamp
		if r.LogAppendTime {
			countFrom = nowMillis
		}
		summary, malformed := s.summarizeRest(countFrom, &noFilter)
		if summary.DeliverAt|summary.ExpiresAt != 0 {
			ownFlags |= scheduledFlag
		}
		minTimestamp, maxTimestamp = min(minTimestamp, timestamp), max(maxTimestamp, timestamp)
		switch {
		case r.RequireKeys && s.keyLength < 0:
			refused.add(i, kerr.InvalidRecord, "A compacted topic cannot accept a record without a key.")
		case r.LogAppendTime && b.isLogAppendTime():
			refused.add(i, kerr.InvalidTimestamp, "A producer must not set the timestamp type to LogAppendTime.")
		case (timestamp < earliest || timestamp > latest) && timestamp != noTimestamp:
			refused.add(i, kerr.InvalidTimestamp, "Timestamp %d is out of range. It must be within [%d, %d].",
				timestamp, earliest, latest)
		case s.offsetDelta != i:
			refused.add(i, kerr.InvalidRecord, "Record %d has the offset delta %d.", i, s.offsetDelta)
		case malformed != nil:
			refused.add(i, kerr.InvalidRecord, "Record %d has %v.", i, malformed)
		}
	}
	if err := s.err(); err != nil {
		return 0, 0, err
	}
	believed := clock.EarliestBelieved(nowMillis)
	if !r.LogAppendTime && minTimestamp < believed && maxTimestamp >= believed {
		ownFlags |= undatedFlag
	}
	return maxTimestamp, ownFlags, refused.err()
}

func (r *Rules) timeWindow(nowMillis int64) (earliest, latest int64) {
	if r.LogAppendTime {
		return math.MinInt64, math.MaxInt64
	}
	return nowMillis - r.MaxMillisBefore, nowMillis + min(r.MaxMillisAfter, math.MaxInt64-nowMillis)
}

// refusedRecords gathers a batch's bad records into one error.
type refusedRecords struct {
	kind  *kerr.Error
	count int
	named []RecordError
}

func (f *refusedRecords) add(index int32, kind *kerr.Error, format string, args ...any) {
	f.count++
	if f.kind != kerr.InvalidTimestamp { // As in Kafka, this code takes precedence.
		f.kind = kind
	}
	if len(f.named) < maxRecordErrors {
		f.named = append(f.named, RecordError{Index: index, Message: fmt.Sprintf(format, args...)})
	}
}

func (f *refusedRecords) err() error {
	if f.count == 0 {
		return nil
	}
	message := fmt.Sprintf("The batch was refused for %d of its records. The first: %s", f.count, f.named[0].Message)
	return &Error{Code: f.kind.Code, Message: message, Records: f.named}
}
