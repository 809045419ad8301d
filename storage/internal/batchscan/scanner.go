// Package batchscan finds the sound batches among damaged bytes.
//
// A batch's checksum leaves out its offset, and a record's value may itself be
// a batch. So one counts only if its offsets also meet those of a neighbour.
package batchscan

import (
	"bytes"
	"io"

	"skerry/protocol"
)

const windowBytes = 256 << 10

// A Scanner looks at the bytes From..To of Source.
type Scanner struct {
	Source   io.ReaderAt
	From, To int64
	// First and End bound the offsets.
	First, End int64
	// Sparse waives the neighbour, for a log in which compaction has left gaps.
	Sparse bool

	window []byte
	origin int64
}

// Each visits the sound batches in order, with their positions.
func (f *Scanner) Each(visit func(b protocol.Batch, position int64) error) error {
	next := f.First
	for position, aligned := f.From, true; position < f.To; {
		b, err := f.BatchAt(position)
		if err != nil {
			return err
		}
		if b == nil {
			if position, err = f.skip(position, aligned); err != nil {
				return err
			}
			aligned = false
			continue
		}
		if f.fits(b, next, position) {
			if err := visit(b[:b.Size()], position); err != nil {
				return err
			}
			next = b.LastOffset() + 1
		}
		position, aligned = position+int64(b.Size()), true
	}
	return nil
}

// fits is given a batch that is followed by the next one's header, if there is one.
func (f *Scanner) fits(b protocol.Batch, next, position int64) bool {
	base, last, after := b.BaseOffset(), b.LastOffset(), b[b.Size():]
	switch {
	case base < next || last < base || last >= f.End:
		return false
	case base == next || last+1 == f.End && position+int64(b.Size()) == f.To:
		return true
	case !after.HasPlausibleHeader():
		return f.Sparse
	}
	return after.BaseOffset() == last+1 || f.Sparse && (after.BaseOffset() > last || after.BaseOffset() < next)
}

// skip moves on from bytes that are no batch: by their stated length if another begins there.
func (f *Scanner) skip(position int64, aligned bool) (int64, error) {
	header, err := f.read(position, protocol.BatchHeaderSize)
	if err != nil || len(header) < protocol.BatchHeaderSize {
		return f.To, err
	}
	// A length that is itself damaged would pass over sound batches, but then the rest of the header is sound.
	if end := position + int64(header.Size()); aligned && header.Size() >= protocol.BatchHeaderSize && end < f.To {
		follows := header.LastOffset() + 1
		if b, err := f.BatchAt(end); err != nil || b != nil && b.BaseOffset() == follows {
			return end, err
		}
	}
	if _, err := f.read(position, protocol.BatchHeaderSize); err != nil { // The window may have moved.
		return f.To, err
	}
	// No batch starts before its magic byte allows, which spares a look at each byte of a file of zeros.
	const magicAt, magic = 16, 2
	ahead := f.window[position+1+magicAt-f.origin:]
	if i := bytes.IndexByte(ahead, magic); i >= 0 {
		ahead = ahead[:i]
	}
	return position + 1 + int64(len(ahead)), nil
}

// BatchAt returns nil unless a batch at a position passes its checksum.
func (f *Scanner) BatchAt(position int64) (protocol.Batch, error) {
	const maxBatchBytes = 128 << 20 // A damaged length must not take all memory.
	header, err := f.read(position, protocol.BatchHeaderSize)
	if err != nil || !header.HasPlausibleHeader() || int64(header.Size()) > min(f.To-position, maxBatchBytes) {
		return nil, err
	}
	b, err := f.read(position, int64(header.Size())+protocol.BatchHeaderSize)
	if err != nil || !b.ChecksumOK() {
		return nil, err
	}
	return b, nil
}

func (f *Scanner) read(position, size int64) (protocol.Batch, error) {
	size = min(size, f.To-position)
	if position < f.origin || position+size > f.origin+int64(len(f.window)) {
		n := min(max(size, windowBytes), f.To-position)
		if int64(cap(f.window)) < n {
			f.window = make([]byte, n)
		}
		f.window, f.origin = f.window[:n], position
		if _, err := f.Source.ReadAt(f.window, position); err != nil {
			return nil, err
		}
	}
	return f.window[position-f.origin:][:size], nil
}
