package protocol

import (
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol/internal/codec"
	"skerry/protocol/internal/wire"
)

const (
	// maxInflatedBytes bounds the time that one compressed batch can cost.
	maxInflatedBytes = 256 << 20
	// minKeyLimit is the size to which a compressed key may inflate, however low max.message.bytes is.
	minKeyLimit = 1 << 20
)

var (
	errDamagedHeader = Errorf(kerr.CorruptMessage, "The record batch is cut short or has a damaged header.")

	errRecordLength = errors.New("a record's fields do not add up to its length")
	errExtraBytes   = errors.New("bytes follow the last record")
	errInflatedSize = fmt.Errorf("%w: it inflates to more than %d bytes", codec.ErrTooLarge, maxInflatedBytes)
)

// scanner walks the records of a batch, compressed or not. A record is
//
//	length attributes(1) timestampDelta offsetDelta keyLength key valueLength value headerCount
//	{ keyLength key valueLength value }...
//
// where the numbers are zigzag varints, and a length of -1 means null.
// The rest of a record is what follows its key: its value and headers.
// For each record call next, then skipKey or readKey, then skipRest, readRest or copyRest.
type scanner struct {
	batch   Batch
	in      wire.Reader
	decoder *codec.Decoder // nil for an uncompressed batch
	left    int32          // records not yet begun
	key     []byte         // holds a compressed record's key while the stream moves on

	// The current record.
	size, end              int64
	timestampDelta         int64
	offsetDelta            int32
	keyLength, valueLength int
}

// scan calls visit after each call of next, until it returns false.
func (b Batch) scan(visit func(*scanner) bool) error {
	var s scanner
	if err := s.open(b); err != nil {
		return err
	}
	defer s.close()
	for s.next() && visit(&s) {
	}
	return s.err()
}

// open starts on a batch that Admit has accepted.
func (s *scanner) open(b Batch) error { return s.openWithin(b, maxInflatedBytes) }

func (s *scanner) openWithin(b Batch, maxWindow int) error {
	if !b.isWhole() || b.Count() < 0 {
		return errDamagedHeader
	}
	s.batch, s.left = b, b.Count()
	payload := b[BatchHeaderSize:b.Size()]
	if b.Codec() == Uncompressed || len(payload) == 0 {
		s.in.Reset(payload)
		return nil
	}
	decoder, err := codec.NewDecoder(codec.ID(b.Codec()), payload, maxWindow)
	if err != nil {
		s.in.Fail(err)
		return s.err()
	}
	s.decoder = decoder
	s.in.ResetStream(nil, decoder, decoder.Scratch())
	return nil
}

func (s *scanner) close() {
	if s.decoder != nil {
		s.decoder.Close()
	}
}

func (s *scanner) err() error {
	err := s.in.Err()
	if err == nil {
		return nil
	}
	kind := kerr.InvalidRecord
	if errors.Is(err, codec.ErrTooLarge) {
		kind = kerr.MessageTooLarge
	}
	return Errorf(kind, "Cannot read the %s record batch: %v.", s.batch.Codec(), err)
}

// next reads a record as far as the length of its key.
func (s *scanner) next() bool {
	if s.left == 0 {
		if !s.in.AtEnd() {
			s.in.Fail(errExtraBytes)
		}
		return false
	}
	s.left--
	s.size = int64(s.in.Varint())
	s.end = s.in.Position() + s.size
	s.in.Byte()
	s.timestampDelta = s.in.Varlong()
	s.offsetDelta = s.in.Varint()
	s.keyLength = s.length()
	if s.decoder != nil && s.end > maxInflatedBytes {
		s.in.Fail(errInflatedSize)
	}
	return s.in.Err() == nil
}

// length reads a length or a count, which cannot exceed what is left of the record.
func (s *scanner) length() int {
	n := s.in.Varint()
	if n < -1 || int64(n) > s.end-s.in.Position() {
		s.in.Fail(errRecordLength)
		return -1
	}
	return int(n)
}

// nonNull reads a length or a count that cannot be null.
func (s *scanner) nonNull() int {
	n := s.length()
	if n < 0 {
		s.in.Fail(errRecordLength)
	}
	return max(n, 0)
}

func (s *scanner) skipKey() {
	s.in.Skip(max(s.keyLength, 0))
	s.valueLength = s.length()
}

func (s *scanner) readKey() []byte {
	key := s.take(s.keyLength)
	if s.decoder != nil && len(key) > 0 {
		s.key = append(s.key[:0], key...)
		key = s.key
	}
	s.valueLength = s.length()
	return key
}

func (s *scanner) skipRest() {
	s.in.Skip(max(s.valueLength, 0))
	s.skipHeaders(s.nonNull())
}

func (s *scanner) skipHeaders(n int) {
	for ; n > 0 && s.in.Err() == nil; n-- {
		s.in.Skip(s.nonNull())
		s.in.Skip(max(s.length(), 0))
	}
	s.checkEnd()
}

func (s *scanner) readRest(headers []RecordHeader, maxHeaders int) (_ []byte, _ []RecordHeader, whole bool) {
	s.in.Fill(s.restSize()) // so that the stream does not move under the slices
	value := s.take(s.valueLength)
	n := s.nonNull()
	if n > maxHeaders {
		s.skipHeaders(n)
		return value[:0], headers, false
	}
	for ; n > 0 && s.in.Err() == nil; n-- {
		key := s.take(s.nonNull())
		headers = append(headers, RecordHeader{Key: key, Value: s.take(s.length())})
	}
	s.checkEnd()
	return value, headers, true
}

func (s *scanner) copyRest(w io.Writer) {
	s.in.CopyTo(w, s.restSize())
	s.checkEnd()
}

// restSize returns how many bytes of the record are unread.
func (s *scanner) restSize() int { return int(max(s.end-s.in.Position(), 0)) }

func (s *scanner) checkEnd() {
	if s.in.Position() != s.end {
		s.in.Fail(errRecordLength)
	}
}

func (s *scanner) take(length int) []byte {
	if length < 0 {
		return nil
	}
	return s.in.Take(length)
}

// createTime returns the timestamp that the producer gave the current record.
func (s *scanner) createTime() int64 { return s.batch.int64At(baseTimestampAt) + s.timestampDelta }

// record returns the current record with an empty value in place of the real one.
func (s *scanner) record(key []byte) Record {
	record := Record{Offset: s.batch.BaseOffset() + int64(s.offsetDelta), Timestamp: s.createTime(), Key: key}
	if s.batch.isLogAppendTime() {
		record.Timestamp = s.batch.MaxTimestamp()
	}
	if s.valueLength >= 0 {
		record.Value = []byte{}
	}
	return record
}
