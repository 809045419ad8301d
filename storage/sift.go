package storage

import (
	"bytes"
	"errors"
	"io"
	"io/fs"

	"skerry/internal/memory"
	"skerry/internal/vfs"
	"skerry/protocol"
)

// sifter finds the sound batches among damaged bytes.
//
// A batch's checksum leaves out its offset, and a record's value may itself be
// a batch. So one counts only if its offsets also meet those of a neighbour.
type sifter struct {
	source   io.ReaderAt
	from, to int64
	// first and end bound the offsets.
	first, end int64
	// sparse waives the neighbour, for a log in which compaction has left gaps.
	sparse bool

	window []byte
	origin int64
}

func siftBytes(data []byte, first, end int64) *sifter {
	return &sifter{source: bytes.NewReader(data), to: int64(len(data)), first: first, end: end}
}

// each visits the sound batches in order, with their positions. It does I/O.
func (f *sifter) each(visit func(b protocol.Batch, position int64) error) error {
	next := f.first
	for position, aligned := f.from, true; position < f.to; {
		b, err := f.batchAt(position)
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
func (f *sifter) fits(b protocol.Batch, next, position int64) bool {
	base, last, after := b.BaseOffset(), b.LastOffset(), b[b.Size():]
	switch {
	case base < next || last < base || last >= f.end:
		return false
	case base == next || last+1 == f.end && position+int64(b.Size()) == f.to:
		return true
	case !after.HasPlausibleHeader():
		return f.sparse
	}
	return after.BaseOffset() == last+1 || f.sparse && (after.BaseOffset() > last || after.BaseOffset() < next)
}

// skip moves on from bytes that are no batch: by their stated length if another begins there.
func (f *sifter) skip(position int64, aligned bool) (int64, error) {
	header, err := f.read(position, protocol.BatchHeaderSize)
	if err != nil || len(header) < protocol.BatchHeaderSize {
		return f.to, err
	}
	// A length that is itself damaged would pass over sound batches, but then the rest of the header is sound.
	if end := position + int64(header.Size()); aligned && header.Size() >= protocol.BatchHeaderSize && end < f.to {
		follows := header.LastOffset() + 1
		if b, err := f.batchAt(end); err != nil || b != nil && b.BaseOffset() == follows {
			return end, err
		}
	}
	return position + 1, nil
}

// batchAt returns nil unless a batch there passes its checksum.
func (f *sifter) batchAt(position int64) (protocol.Batch, error) {
	const maxBatchBytes = 128 << 20 // a damaged length must not take all memory
	header, err := f.read(position, protocol.BatchHeaderSize)
	if err != nil || !header.HasPlausibleHeader() || int64(header.Size()) > min(f.to-position, maxBatchBytes) {
		return nil, err
	}
	b, err := f.read(position, int64(header.Size())+protocol.BatchHeaderSize)
	if err != nil || !b.ChecksumOK() {
		return nil, err
	}
	return b, nil
}

func (f *sifter) read(position, size int64) (protocol.Batch, error) {
	size = min(size, f.to-position)
	if position < f.origin || position+size > f.origin+int64(len(f.window)) {
		n := min(max(size, scanBytes), f.to-position)
		if int64(cap(f.window)) < n {
			f.window = make([]byte, n)
		}
		f.window, f.origin = f.window[:n], position
		if _, err := f.source.ReadAt(f.window, position); err != nil {
			return nil, err
		}
	}
	return f.window[position-f.origin:][:size], nil
}

// rawFile reads what the disk itself holds, past the page cache, with zeros for
// what is missing or unreadable. It takes no lock, and its methods do I/O.
type rawFile struct {
	store  *Store
	file   vfs.File // nil if it is missing
	size   int64
	buffer memory.Region
	// unreadable is set once a block has been given up.
	unreadable bool
}

func (s *Store) openRaw(name string) (*rawFile, error) {
	f := &rawFile{store: s}
	file, err := s.fs.Open(name, vfs.Direct)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	} else if err != nil {
		return nil, err
	}
	f.file = file
	if f.size, err = file.Size(); err == nil {
		f.buffer, err = memory.Map(int(s.ceil(scanBytes)))
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *rawFile) close() {
	if f.file != nil {
		_ = f.file.Close() // it was only read
		f.buffer.Unmap()
	}
}

func (f *rawFile) ReadAt(buf []byte, position int64) (done int, _ error) {
	s := f.store
	for done < len(buf) && position < f.size {
		from := s.floor(position)
		blocks := f.buffer[:min(int64(len(f.buffer)), s.ceil(position+int64(len(buf)-done))-from)]
		bad, err := vfs.ReadAround(f.file, blocks, from, int(s.block))
		if len(bad) > 0 {
			f.unreadable, err = true, s.checkDevice()
		}
		if err != nil {
			return done, err
		}
		n := copy(buf[done:], blocks[position-from:])
		done, position = done+n, position+int64(n)
	}
	clear(buf[done:])
	return len(buf), nil
}

// checkDevice tells bad sectors, which lose what they held, from a device that returns nothing for now. It does I/O.
func (s *Store) checkDevice() error {
	file, err := s.fs.Open(identityFile, vfs.Direct)
	if err != nil {
		return err
	}
	block, err := memory.Map(int(s.block))
	if err == nil {
		_, err = file.ReadAt(block, 0)
		block.Unmap()
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return errors.Join(err, file.Close())
}
