package storage

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"skerry/storage/internal/tail"
)

// Records is a run of whole batches in one segment. They stay readable until
// Release, whatever retention or compaction does meanwhile. It holds no memory:
// a sender asks, each time that its socket is ready, where the rest now is.
// Only those from the second tier are held, so that sending never waits for it.
// Whatever comes from the file is verified again, unless that has only just been done.
type Records struct {
	segment  *segment
	from, to int64
	held     *download
	checked  checked
	large    *largeStretch
}

// Len is the size in bytes.
func (r Records) Len() int { return int(r.to - r.from) }

// IsRemote reports whether the records came from the second tier.
func (r Records) IsRemote() bool { return r.held != nil }

// Slice returns the bytes from..to of the records, which must be whole
// batches. The result is valid until r is released, and is not released itself.
func (r Records) Slice(from, to int) Records {
	r.from, r.to = r.from+int64(from), r.from+int64(to)
	return r
}

// HeldBytes is the memory that the records keep until Release.
func (r Records) HeldBytes() int {
	if r.held == nil {
		return 0
	}
	return cap(r.held.data)
}

// Release ends the use of the records.
func (r Records) Release() {
	if r.segment != nil {
		s := r.segment.log.store
		s.mu.Lock()
		defer s.mu.Unlock()
		r.release()
	}
}

func (r Records) release() {
	r.segment.release()
	if r.held != nil {
		r.segment.log.store.tier.lent -= cap(r.held.data)
		r.held.free()
	}
}

// Pins keeps memory from being reused during one system call. The zero value is empty.
type Pins struct {
	store *Store
	pages tail.Pins
}

// Release lets the memory go.
func (p *Pins) Release() {
	if len(p.pages) > 0 {
		p.store.mu.Lock()
		defer p.store.mu.Unlock()
		p.store.pool.Unpin(&p.pages)
	}
}

// Locate finds the bytes after the first skip. If they start in memory, it pins
// up to limit of them and appends them to pieces. If not, it returns how many
// have to come from ReadAt or SendTo.
func (r Records) Locate(skip, limit int, pieces [][]byte, pins *Pins) (_ [][]byte, inMemory, inFile int) {
	s, from := r.segment.log.store, r.from+int64(skip)
	if r.held != nil {
		piece := r.held.from(from)[:min(r.Len()-skip, limit)]
		return append(pieces, piece), len(piece), 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if start := r.segment.tail.Start(); from < start {
		return pieces, 0, int(min(start, r.to) - from)
	}
	// The partial block may have been read from the disk again since the check.
	if fresh := r.segment.tail.Fresh(); from < fresh {
		return pieces, 0, int(min(fresh, r.to) - from)
	}
	to := min(r.to, from+int64(limit))
	pins.store = s
	return r.segment.tail.Pin(pieces, &pins.pages, from, to), int(to - from), 0
}

// ReadAt fills buf with the bytes after the first skip.
func (r *Records) ReadAt(buf []byte, skip int) error {
	from := r.from + int64(skip)
	if r.held != nil {
		copy(buf, r.held.from(from))
		return nil
	}
	to := from + int64(len(buf))
	_, err := r.recheck(from, to, to)
	if err == nil {
		_, err = r.segment.ReadAt(buf, from)
	}
	return err
}

// SendTo sends up to count bytes that Locate found in the file to a socket, by one sendfile call.
func (r *Records) SendTo(socket, skip, count int) (int, error) {
	position := r.from + int64(skip)
	to, err := r.recheck(position, position+1, position+int64(count))
	if err != nil {
		return 0, err
	}
	file, err := r.segment.log.store.files.Open(r.segment.name, 0)
	if err != nil {
		return 0, err
	}
	defer file.Release()
	fd, ok := file.Descriptor()
	if !ok {
		return 0, errors.ErrUnsupported
	}
	n, err := unix.Sendfile(socket, fd, &position, int(to-position))
	if n == 0 && err == nil {
		err = io.ErrUnexpectedEOF
	}
	return max(n, 0), err
}
