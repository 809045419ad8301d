package segment

import (
	"errors"
	"fmt"
	"skerry/storage/internal/fault"
)

// Remote is the remote tier, as readers need it. Uploading needs no interface:
// it is done from outside, with Snapshot and ConfirmUploads.
type Remote interface {
	// ReadAt fills buf from a stream that ConfirmUploads or Adopt has announced. With no waker, it waits for the
	// bytes. With a waker, it returns ErrPending unless the bytes are at hand, goes on fetching them, and wakes
	// the waker when that has ended.
	ReadAt(file RemoteFile, buf []byte, position int64, waker Waker) error
	// Distrust says that a range failed its checksum, and must not be served from a cache again.
	Distrust(file RemoteFile, position, size int64)
}

// A Waker is told that bytes have come. It is comparable. It may be woken for nothing, but not from inside ReadAt.
type Waker interface{ Wake() }

// ErrPending is a Remote's answer while bytes are on their way.
var ErrPending = errors.New("the bytes are on their way")

// MissingError is a Remote's answer to a read of which it is known to lack the bytes from Position on.
type MissingError struct{ Position int64 }

func (MissingError) Error() string {
	return "the bucket has lost these records; `skerry doctor` says what to do"
}

// ID names a segment in the remote tier. Its streams only ever grow.
type ID struct {
	Log              LogID
	Base, Generation int64
	// Born is when the segment's first record came. It tells apart the segments of two boxes that share a past.
	Born int64
}

// Stream is one of a segment's files.
type Stream int

// The streams are in the order in which they must be uploaded.
const (
	IndexStream  Stream = iota // It is the index by offset and time.
	AbortsStream               // It is the index of aborted transactions.
	DataStream                 // It has the batches.
	StreamCount                // It is how many streams there are.
)

// RemoteFile is a stream of a segment.
type RemoteFile struct {
	Segment ID
	Stream  Stream
	// Next is the remote segment that a replay will come to afterwards, or else zero.
	Next ID
}

// ID returns the segment's name in the remote tier.
func (seg *Segment) ID() ID {
	return ID{Log: seg.Log.ID, Base: seg.Base, Generation: seg.Generation, Born: seg.FirstAppend}
}

// StreamBytes returns the size of each of the segment's streams.
func (seg *Segment) StreamBytes() [StreamCount]int64 {
	return [StreamCount]int64{
		IndexStream: seg.Index.FileBytes(), AbortsStream: seg.Aborts.FileBytes(), DataStream: seg.Size(),
	}
}

// RemoteFile names one of a head's streams.
func (seg *Segment) RemoteFile(stream Stream) RemoteFile {
	l, file := seg.Log, RemoteFile{Segment: seg.ID(), Stream: stream}
	if next := l.IndexAfter(seg.Base); next < len(l.Segments) && l.Segments[next].Remote {
		file.Next = l.Segments[next].ID()
	}
	return file
}

// RemoteReader is an io.ReaderAt on a stream in the remote tier. Its methods do I/O.
type RemoteReader struct {
	RemoteFile
	Remote Remote
	Waker  Waker
}

// RemoteReader opens one stream of a remote segment. The waker is as for [Remote].
func (v *View) RemoteReader(stream Stream, waker Waker) RemoteReader {
	r := RemoteReader{v.RemoteFile, v.Segment.Log.Dir.Remote, waker}
	r.Stream = stream
	return r
}

func (r *RemoteReader) ReadAt(buf []byte, position int64) (int, error) {
	if r.Remote == nil {
		return 0, fault.Remote(
			errors.New("old records are only in a bucket, and the configuration has no [tiering] section"))
	}
	if err := r.Remote.ReadAt(r.RemoteFile, buf, position, r.Waker); err != nil {
		return 0, fault.Remote(err)
	}
	return len(buf), nil
}

// Distrust keeps a range that has failed its checksum out of caches, and returns the error for it.
func (r *RemoteReader) Distrust(position, size int64, cause error) error {
	r.Remote.Distrust(r.RemoteFile, position, size)
	return fault.Remote(fault.Damage(fmt.Errorf(
		"log %x from offset %d, as read from the bucket: %w", int64(r.Segment.Log), r.Segment.Base, cause)))
}
