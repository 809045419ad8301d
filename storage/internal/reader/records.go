package reader

import (
	"errors"
	"io"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/tail"

	"golang.org/x/sys/unix"
)

// Records is a range of whole batches in one segment. They stay readable until Release, whatever retention or
// compaction does meanwhile.
//
// Local records hold no memory: each time that its socket is ready, a sender asks where the rest now is. Whatever
// comes from the file is verified again, unless that has only just been done. Records from the remote tier are
// held in memory, so that sending never waits for the uplink.
type Records struct {
	reader   *Reader
	segment  *segment.Segment
	from, to int64
	held     *download
	checked  checked
	large    *largeChunk
}

// Len is the size in bytes.
func (r Records) Len() int { return int(r.to - r.from) }

// IsRemote reports whether the records came from the remote tier.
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

// hold has the records keep a download, if there is one.
func (r *Records) hold(d *download) {
	r.held = d
	if d != nil {
		r.reader.downloadedBytes.Add(int64(r.HeldBytes()))
	}
}

// Release ends the use of the records.
func (r Records) Release() {
	if r.segment == nil {
		return
	}
	r.segment.Release()
	if r.held != nil {
		r.reader.downloadedBytes.Add(-int64(r.HeldBytes()))
		r.held.free()
	}
}

// Pins keeps memory from being reused during one system call. The zero value is empty.
type Pins struct {
	pool  *tail.Pool
	pages tail.Pins
}

// Release lets the memory go.
func (p *Pins) Release() {
	if len(p.pages) > 0 {
		p.pool.Unpin(&p.pages)
	}
}

// Locate finds the bytes after the first skip. If they start in memory, it pins up to limit of them and appends
// them to buffers. Otherwise it returns how many have to come from ReadAt or SendTo.
func (r Records) Locate(skip, limit int, buffers [][]byte, pins *Pins) (_ [][]byte, inMemory, inFile int) {
	from := r.from + int64(skip)
	to := min(r.to, from+int64(limit))
	if r.held != nil {
		return append(buffers, r.held.from(from)[:to-from]), int(to - from), 0
	}
	pins.pool = r.reader.dir.Pool
	buffers, unverifiedTo := r.segment.Tail.PinFresh(buffers, &pins.pages, from, to)
	if unverifiedTo > from {
		return buffers, 0, int(min(unverifiedTo, r.to) - from)
	}
	return buffers, int(to - from), 0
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
	file, err := r.segment.Log.Dir.Files.Open(r.segment.Name, 0)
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
