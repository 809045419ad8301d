package wire

import (
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
)

var (
	errLength = errors.New("a length is out of range")
	errNull   = errors.New("a field that cannot be null is null")
)

// MessageReader adds the types whose encoding depends on whether a message's version is flexible.
type MessageReader struct {
	Reader
	Flexible bool
}

// Length reads the length of bytes or of an array, or -1 for null.
func (r *MessageReader) Length() int {
	if r.Flexible {
		return r.within(int64(r.Uvarint())-1, math.MaxInt32)
	}
	return r.within(int64(r.Int32()), math.MaxInt32)
}

// Count reads the length of an array that cannot be null.
func (r *MessageReader) Count() int { return r.nonNull(r.Length()) }

// NullableString reads a string, or nil for null. It is valid as long as the result of Take.
func (r *MessageReader) NullableString() []byte {
	if n := r.stringLength(); n >= 0 {
		return r.Take(n)
	}
	return nil
}

// Text reads a string that cannot be null. It is valid as long as the result of Take.
func (r *MessageReader) Text() []byte { return r.Take(r.nonNull(r.stringLength())) }

// SkipTags passes over the tagged fields that end a structure, and returns their number.
func (r *MessageReader) SkipTags() (count int) {
	if !r.Flexible {
		return 0
	}
	for n := r.Uvarint(); n > 0 && r.err == nil; n-- {
		r.Uvarint()
		r.Skip(r.within(int64(r.Uvarint()), math.MaxInt32))
		count++
	}
	return count
}

func (r *MessageReader) stringLength() int {
	if r.Flexible {
		return r.within(int64(r.Uvarint())-1, math.MaxInt16)
	}
	return r.within(int64(r.Int16()), math.MaxInt16)
}

// within treats every negative length as null, as Kafka does.
func (r *MessageReader) within(length, limit int64) int {
	if length > limit {
		r.Fail(errLength)
		return 0
	}
	return int(max(length, -1))
}

func (r *MessageReader) nonNull(length int) int {
	if length < 0 {
		r.Fail(errNull)
	}
	return max(length, 0)
}

// Writer appends a message to Bytes.
type Writer struct {
	Bytes    []byte
	Flexible bool
}

// Int16 appends a big-endian int16.
func (w *Writer) Int16(v int16) { w.Bytes = kbin.AppendInt16(w.Bytes, v) }

// Int32 appends a big-endian int32.
func (w *Writer) Int32(v int32) { w.Bytes = kbin.AppendInt32(w.Bytes, v) }

// Int64 appends a big-endian int64.
func (w *Writer) Int64(v int64) { w.Bytes = kbin.AppendInt64(w.Bytes, v) }

// Uvarint appends an unsigned varint.
func (w *Writer) Uvarint(v int) { w.Bytes = kbin.AppendUvarint(w.Bytes, uint32(v)) }

// UUID appends 16 bytes.
func (w *Writer) UUID(id [16]byte) { w.Bytes = append(w.Bytes, id[:]...) }

// Length appends the length of bytes or of an array, or -1 for null.
func (w *Writer) Length(n int) {
	if w.Flexible {
		w.Uvarint(n + 1)
	} else {
		w.Int32(int32(n))
	}
}

// StringLength appends the length of a string, or -1 for null.
func (w *Writer) StringLength(n int) {
	if w.Flexible {
		w.Uvarint(n + 1)
	} else {
		w.Int16(int16(n))
	}
}

// NoTags ends a structure that has no tagged fields.
func (w *Writer) NoTags() {
	if w.Flexible {
		w.Bytes = append(w.Bytes, 0)
	}
}

// String appends a string of at most 32,767 bytes to w.
func String[S string | []byte](w *Writer, s S) {
	w.StringLength(len(s))
	w.Bytes = append(w.Bytes, s...)
}
