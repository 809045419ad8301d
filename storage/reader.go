package storage

import (
	"errors"
	"fmt"
	"sync"

	"skerry/protocol"
	"skerry/storage/internal/index"
	"skerry/storage/internal/slots"
)

const (
	// roughBytes of records are enough to end a read where the index says, unseen.
	roughBytes = 256 << 10
	scanBytes  = 256 << 10
)

// reader finds batches in a snapshot of a retained segment. Its methods do I/O.
type reader struct {
	segment *segment
	index   index.Reader
	durable int64
	inFile  int64 // bytes before this are not in the tail
	fresh   int64 // bytes before this have been on the disk, even if the tail has them
	remote  remoteFile
	held    *download // of a remote segment, what verify last fetched
	checked checked   // of a local one, what it last passed
	// A reader that is rechecking keeps the last large stretch that it has verified.
	rechecking bool
	large      *largeStretch
	// passive leaves a damaged side file as it is.
	passive bool
}

var readers = sync.Pool{New: func() any { return new(reader) }}

// newReader takes the snapshot, under the lock.
func newReader(seg *segment) *reader {
	r := readers.Get().(*reader)
	r.segment, r.durable, r.inFile, r.fresh = seg, seg.durable, seg.tail.Start(), seg.tail.Fresh()
	if seg.remote {
		r.remote = seg.remoteFile(IndexStream, nil)
		r.index.Reset(seg.index, seg.base, &r.remote)
	} else {
		r.index.Reset(seg.index, seg.base, (*indexFile)(seg))
	}
	return r
}

func (r *reader) close() {
	r.held.free()
	r.segment, r.held, r.remote, r.checked = nil, nil, remoteFile{}, checked{}
	r.passive, r.rechecking, r.large = false, false, nil
	r.index.Reset(index.Index{}, 0, nil)
	readers.Put(r)
}

// readAt reads a range that has just been verified.
func (r *reader) readAt(buf []byte, position int64) error {
	if r.held != nil {
		copy(buf, r.held.from(position))
		return nil
	}
	_, err := r.segment.ReadAt(buf, position)
	return err
}

// seek returns the position of the first batch that ends after offset.
func (r *reader) seek(offset int64) (int64, error) {
	st, err := r.stretchOf(offset)
	if err != nil || st.Start.Offset >= offset {
		return st.Start.Position, err
	}
	position, _, err := r.walk(st.Start, st, func(b protocol.Batch, _ int64) bool { return b.LastOffset() >= offset })
	return position, err
}

// take returns where the batches from a position that fit in maxBytes end, and
// the offset there, unless that is the durable end. They are then in memory.
func (r *reader) take(from, maxBytes int64, atLeastOne bool) (to, next int64, err error) {
	limit := from + max(maxBytes, 0)
	end, walk := index.Entry{Position: r.durable}, false
	var last index.Stretch
	if limit < r.durable {
		if last, err = r.stretchAt(limit); err != nil {
			return 0, 0, err
		}
		if end, walk = last.Start, last.Start.Position-from < roughBytes; walk {
			end.Position = min(last.End.Position, r.durable)
		}
	}
	if sound, err := r.verify(from, end.Position); err != nil {
		if sound.Position > from && sound.Position <= limit {
			return sound.Position, sound.Offset, nil // the next read will meet the damage
		}
		return 0, 0, err
	}
	if !walk {
		return end.Position, end.Offset, nil
	}
	start := last.Start
	start.Position = max(start.Position, from)
	return r.walk(start, last, func(b protocol.Batch, position int64) bool {
		return position+int64(b.Size()) > limit && (position > from || !atLeastOne)
	})
}

// walk goes over the headers in the rest of a stretch, and returns the position
// of the first at which stop is true, and the offset after the batch before it.
func (r *reader) walk(from index.Entry, st index.Stretch, stop func(header protocol.Batch, position int64) bool) (position, next int64, err error) {
	end := min(st.End.Position, r.durable)
	if _, err := r.verify(from.Position, end); err != nil {
		return 0, 0, err
	}
	buffer := beginWalk()
	defer buffer.endWalk()
	headers := buffer[:min(int64(len(buffer)), end-from.Position)]
	if err := r.readAt(headers, from.Position); err != nil {
		return 0, 0, err
	}
	for position, next = from.Position, from.Offset; position < end; {
		header := protocol.Batch(headers[min(position-from.Position, int64(len(headers))):])
		if len(header) < protocol.BatchHeaderSize || header.Size() < protocol.BatchHeaderSize || position+int64(header.Size()) > end {
			return 0, 0, r.segment.damaged(position)
		}
		if stop(header, position) {
			break
		}
		position, next = position+int64(header.Size()), header.LastOffset()+1
	}
	return position, next, nil
}

func (r *reader) stretchAt(position int64) (index.Stretch, error) {
	return r.lookUp(func() (index.Stretch, error) { return r.index.ByPosition(position) })
}

func (r *reader) stretchOf(offset int64) (index.Stretch, error) {
	return r.lookUp(func() (index.Stretch, error) { return r.index.ByOffset(offset) })
}

func (r *reader) stretchAfter(last index.Stretch) (index.Stretch, error) {
	return r.lookUp(func() (index.Stretch, error) { return r.index.Next(last) })
}

// lookUp searches the index, rebuilding its side file if need be.
func (r *reader) lookUp(search func() (index.Stretch, error)) (index.Stretch, error) {
	st, err := search()
	if !errors.Is(err, slots.ErrDamaged) {
		return st, r.segment.failed(err)
	}
	if r.passive {
		return st, err
	}
	if r.segment.remote {
		return st, r.segment.failed(r.remote.distrust(0, r.index.Index().FileBytes(), err))
	}
	seg, x := r.segment, *r.index.Index()
	s := seg.log.store
	s.rebuilding.Lock()
	defer s.rebuilding.Unlock()
	r.index.Reset(x, seg.base, (*indexFile)(seg))
	if st, err = search(); !errors.Is(err, slots.ErrDamaged) {
		return st, err // another reader has seen to it
	}
	if err := seg.rebuildIndex(x); err != nil {
		return st, seg.failed(err)
	}
	r.index.Reset(x, seg.base, (*indexFile)(seg))
	if st, err = search(); errors.Is(err, slots.ErrDamaged) {
		return st, seg.failed(damageError{fmt.Errorf("%s: %w", seg.indexName(), err)})
	}
	s.noteRepair(seg.log.id, seg.indexName(), "The index was damaged or missing, and has been rebuilt from its segment.")
	return st, err
}

// maxWalks is how many readers may have a stretch in memory at once. On a slow disk, every consumer might.
const maxWalks = 32

type stretchBuffer [index.StretchBytes + protocol.BatchHeaderSize]byte

var (
	walks          = make(chan struct{}, maxWalks)
	stretchBuffers = sync.Pool{New: func() any { return new(stretchBuffer) }}
)

// beginWalk may wait, so it is not for a caller with the lock.
func beginWalk() *stretchBuffer {
	walks <- struct{}{}
	return stretchBuffers.Get().(*stretchBuffer)
}

func (b *stretchBuffer) endWalk() {
	stretchBuffers.Put(b)
	<-walks
}
