package storage

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"skerry/storage/internal/index"
)

// Remote is the second tier, as readers need it. Uploading needs no interface:
// it is done from outside, with Snapshot and ConfirmUploads.
type Remote interface {
	// ReadAt fills buf from a stream that ConfirmUploads or Adopt has vouched for. With
	// no waker, it waits for the bytes. With one, it returns ErrPending unless they
	// are at hand, goes on fetching them, and wakes it when that has ended.
	ReadAt(file RemoteFile, buf []byte, position int64, waker Waker) error
	// Distrust says that a range failed its checksum, and must not be served from a cache again.
	Distrust(file RemoteFile, position, size int64)
}

// A Waker is told that bytes have come. It is comparable, and may be woken for nothing, but not from inside ReadAt.
type Waker interface{ Wake() }

// ErrPending is a Remote's answer while bytes are on their way.
var ErrPending = errors.New("the bytes are on their way")

// SegmentID names a segment in the second tier. Its streams only ever grow.
type SegmentID struct {
	Log              LogID
	Base, Generation int64
	// Born is when its first record came. It tells apart the segments of two boxes that share a past.
	Born int64
}

// Stream is one of a segment's files.
type Stream int

// The streams, in the order in which they must be uploaded: the index by offset and
// time, the index of aborted transactions, and the batches.
const (
	IndexStream Stream = iota
	AbortsStream
	DataStream
	StreamCount // how many there are
)

// RemoteFile is a stream of a segment.
type RemoteFile struct {
	Segment SegmentID
	Stream  Stream
	// Next is the remote segment that a replay will come to after it, or else zero.
	Next SegmentID
}

const (
	// A fetch takes up to maxDownloadBytes of a partition, and all that are being sent up to maxLentBytes.
	maxDownloadBytes = 2 << 20
	maxLentBytes     = 8 << 20
)

// allowance is how much a fetch may take now. At 0, it still gets its first batch.
func (t *tierState) allowance() int { return min(max(maxLentBytes-t.lent, 0), maxDownloadBytes) }

// remoteError is a failure that is not the disk's.
type remoteError struct{ error }

func (e remoteError) Unwrap() error { return e.error }

func (seg *segment) id() SegmentID {
	return SegmentID{Log: seg.log.id, Base: seg.base, Generation: seg.generation, Born: seg.firstAppend}
}

// remoteFile is an io.ReaderAt. Its methods do I/O.
type remoteFile struct {
	RemoteFile
	remote Remote
	waker  Waker
}

func (seg *segment) remoteFile(stream Stream, waker Waker) remoteFile {
	l := seg.log
	file := remoteFile{RemoteFile{Segment: seg.id(), Stream: stream}, l.store.options.Remote, waker}
	if next := l.indexAfter(seg.base); next < len(l.segments) && l.segments[next].remote {
		file.Next = l.segments[next].id()
	}
	return file
}

func (f *remoteFile) ReadAt(buf []byte, position int64) (int, error) {
	if f.remote == nil {
		return 0, remoteError{errors.New("old records are only in a bucket, and the configuration has no [tiering] section")}
	}
	if err := f.remote.ReadAt(f.RemoteFile, buf, position, f.waker); err != nil {
		return 0, remoteError{err}
	}
	return len(buf), nil
}

func (f *remoteFile) distrust(position, size int64, cause error) error {
	f.remote.Distrust(f.RemoteFile, position, size)
	return remoteError{damageError{fmt.Errorf("log %x from offset %d, as read from the bucket: %w", int64(f.Segment.Log), f.Segment.Base, cause)}}
}

// logWaker wakes the readers of a log.
type logWaker Log

func (w *logWaker) Wake() {
	s := w.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tier.arrivals++
	w.arrival = s.tier.arrivals
	(*Log)(w).wakeWatchers()
}

// download is whole stretches of a remote segment that have passed their checksums.
type download struct {
	origin int64
	data   []byte
}

// downloads has those of roughBytes and more. Smaller ones would waste their room.
var downloads = sync.Pool{New: func() any { return new(download) }}

func newDownload(from, to int64) *download {
	size := int(to - from)
	if size < roughBytes {
		return &download{from, make([]byte, size)}
	}
	d := downloads.Get().(*download)
	if cap(d.data) < size {
		d.data = make([]byte, size+size/8)
	}
	d.origin, d.data = from, d.data[:size]
	return d
}

func (d *download) from(position int64) []byte { return d.data[position-d.origin:] }

func (d *download) free() {
	if d != nil && cap(d.data) >= roughBytes {
		downloads.Put(d)
	}
}

// download is verify for a remote segment.
func (r *reader) download(from, to int64) (sound index.Entry, err error) {
	if d := r.held; d != nil && d.origin <= from && to <= d.origin+int64(len(d.data)) {
		return sound, nil
	}
	st, err := r.stretchAt(from)
	stretches := []index.Stretch{st}
	for err == nil && st.End.Position < to {
		st, err = r.stretchAfter(st)
		stretches = append(stretches, st)
	}
	if err != nil {
		return sound, err
	}
	r.held.free()
	r.held = newDownload(stretches[0].Start.Position, st.End.Position)
	file := r.remote
	file.Stream = DataStream
	if _, err := file.ReadAt(r.held.data, r.held.origin); err != nil {
		r.held.data = r.held.data[:0]
		return r.downloadBefore(stretches, err)
	}
	for _, st := range stretches {
		at, size := st.Start.Position, st.End.Position-st.Start.Position
		if extendChecksum(0, r.held.from(at)[:size]) != st.End.Checksum {
			r.held.data = r.held.data[:at-r.held.origin]
			return st.Start, file.distrust(at, size, fmt.Errorf("the records from offset %d on fail their checksum", st.Start.Offset))
		}
	}
	return sound, nil
}

// downloadBefore follows a failed download. If that met a hole, it gets the stretches before it.
func (r *reader) downloadBefore(stretches []index.Stretch, failure error) (sound index.Entry, err error) {
	var missing MissingError
	if !errors.As(failure, &missing) {
		return sound, failure
	}
	first := slices.IndexFunc(stretches, func(st index.Stretch) bool { return st.End.Position > missing.Position })
	if first <= 0 {
		return sound, failure
	}
	if sound, err = r.download(stretches[0].Start.Position, stretches[first].Start.Position); err != nil {
		return sound, err
	}
	return stretches[first].Start, failure
}

// lend hands over what the reader has downloaded, if anything, under the lock.
func (r *reader) lend() *download {
	held := r.held
	if r.held = nil; held != nil {
		r.segment.log.store.tier.lent += cap(held.data)
	}
	return held
}
