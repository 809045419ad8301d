// Package wire reads and writes the primitive types of Kafka's protocol.
//
// Unlike kbin, its Reader also works on a stream, and can pass over any amount
// of data without holding it.
package wire

import (
	"encoding/binary"
	"errors"
	"io"
)

var errVarint = errors.New("a varint is too long")

// Reader reads from a slice and then, optionally, from a stream. The first
// error sticks, and every later read returns zero.
type Reader struct {
	buf    []byte
	at     int   // the next unread byte of buf
	before int64 // bytes consumed before buf[0]
	src    io.Reader
	window []byte // where bytes from src are put
	err    error
}

// Reset starts on data, with no stream behind it.
func (r *Reader) Reset(data []byte) { *r = Reader{buf: data} }

// ResetStream starts on head and goes on with src, which it reads through window.
func (r *Reader) ResetStream(head []byte, src io.Reader, window []byte) {
	*r = Reader{buf: head, src: src, window: window}
}

// Err returns the first error. Input that ends early is io.ErrUnexpectedEOF.
func (r *Reader) Err() error { return r.err }

// Fail records err, unless there has been an error already.
func (r *Reader) Fail(err error) {
	if r.err != nil {
		return
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	*r = Reader{before: r.Position(), err: err}
}

// Position returns the number of bytes consumed.
func (r *Reader) Position() int64 { return r.before + int64(r.at) }

// Buffered returns the number of bytes that can be read without the stream.
func (r *Reader) Buffered() int { return len(r.buf) - r.at }

// Fill buffers at least n bytes, and reports whether it could. It allocates if
// they do not fit the window, so the caller must have bounded n.
func (r *Reader) Fill(n int) bool {
	if n <= r.Buffered() {
		return true
	}
	if err := r.refill(n); err != nil {
		r.Fail(err)
	}
	return r.err == nil
}

func (r *Reader) refill(n int) error {
	if r.src == nil {
		return io.EOF
	}
	if n > len(r.window) {
		r.window = make([]byte, n)
	}
	kept := copy(r.window, r.buf[r.at:])
	got, err := io.ReadAtLeast(r.src, r.window[kept:], n-kept)
	r.before += int64(r.at)
	r.buf, r.at = r.window[:kept+got], 0
	return err
}

// AtEnd reports whether the input has ended, and ended well.
func (r *Reader) AtEnd() bool {
	if r.Buffered() > 0 {
		return false
	}
	err := r.refill(1)
	if err != nil && !errors.Is(err, io.EOF) {
		r.Fail(err)
	}
	return err != nil && r.err == nil
}

// Take returns the next n bytes, not nil unless it fails. On a stream they are
// valid until a read goes past what is buffered.
func (r *Reader) Take(n int) []byte {
	if !r.Fill(n) {
		return nil
	}
	if n == 0 {
		return []byte{}
	}
	r.at += n
	return r.buf[r.at-n : r.at : r.at]
}

// Skip passes over n bytes.
func (r *Reader) Skip(n int) {
	if n > len(r.buf)-r.at {
		r.CopyTo(io.Discard, n)
		return
	}
	r.at += n
}

// CopyTo writes the next n bytes to w.
func (r *Reader) CopyTo(w io.Writer, n int) {
	for n > 0 && r.Fill(1) {
		chunk := r.Take(min(n, r.Buffered()))
		if _, err := w.Write(chunk); err != nil {
			r.Fail(err)
		}
		n -= len(chunk)
	}
}

// ReadFull fills dst. What is not yet buffered goes there straight from the stream.
func (r *Reader) ReadFull(dst []byte) {
	dst = dst[copy(dst, r.Take(min(len(dst), r.Buffered()))):]
	if len(dst) <= len(r.window)/2 || r.src == nil {
		copy(dst, r.Take(len(dst)))
		return
	}
	n, err := io.ReadFull(r.src, dst)
	r.before += int64(n)
	if err != nil {
		r.Fail(err)
	}
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if r.at == len(r.buf) && !r.Fill(1) {
		return 0
	}
	r.at++
	return r.buf[r.at-1]
}

// Int16 reads a big-endian int16.
func (r *Reader) Int16() int16 {
	if b := r.Take(2); b != nil {
		return int16(binary.BigEndian.Uint16(b))
	}
	return 0
}

// Int32 reads a big-endian int32.
func (r *Reader) Int32() int32 {
	if b := r.Take(4); b != nil {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

// Int64 reads a big-endian int64.
func (r *Reader) Int64() int64 {
	if b := r.Take(8); b != nil {
		return int64(binary.BigEndian.Uint64(b))
	}
	return 0
}

// UUID reads 16 bytes.
func (r *Reader) UUID() (id [16]byte) {
	copy(id[:], r.Take(len(id)))
	return id
}

// Uvarint reads an unsigned varint of up to 32 bits.
func (r *Reader) Uvarint() uint32 { return uint32(r.unsigned(32)) }

// Varint reads a zigzag varint of up to 32 bits.
func (r *Reader) Varint() int32 { return int32(unzigzag(r.unsigned(32))) }

// Varlong reads a zigzag varint of up to 64 bits.
func (r *Reader) Varlong() int64 { return unzigzag(r.unsigned(64)) }

func unzigzag(u uint64) int64 { return int64(u>>1) ^ -int64(u&1) }

func (r *Reader) unsigned(bits uint) uint64 {
	// Nearly every varint in a record has one byte or two.
	if b := r.buf[r.at:]; len(b) >= 2 {
		if b[0] < 0x80 {
			r.at++
			return uint64(b[0])
		}
		if b[1] < 0x80 {
			r.at += 2
			return uint64(b[0]&0x7f) | uint64(b[1])<<7
		}
	}
	var u uint64
	for shift := uint(0); shift < bits; shift += 7 {
		b := uint64(r.Byte())
		if (b&0x7f)>>(bits-shift) != 0 {
			break
		}
		u |= (b & 0x7f) << shift
		if b < 0x80 {
			return u
		}
	}
	r.Fail(errVarint)
	return 0
}
