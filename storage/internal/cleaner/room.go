package cleaner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/retry"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/space"
	"skerry/storage/internal/writer"
	"slices"
	"syscall"
	"time"
)

// A round waits this long for space that is being freed, and for its segments to be uploaded.
const spacePatience, uploadPatience = time.Minute, 10 * time.Minute

var errNoRoom = fmt.Errorf("compaction has too little room: %w", syscall.ENOSPC)

// ampleRoom is what a new segment can take without producers noticing.
func ampleRoom(s *space.State) int64 {
	return min(s.Free, max(s.Workspace.ForSegments(), s.Free-s.Workspace.ForKeys()-s.Headroom))
}

// mostRoom adds half of the reserve to the free space, for when another program has taken the workspace.
func (cl *Cleaner) mostRoom(s *space.State) int64 { return s.Free + cl.writer.Limits.ReserveBytes/2 }

// await reports whether a condition came true in time.
func (r *round) await(ctx context.Context, patience time.Duration, done func() bool) bool {
	cl, began := r.cleaner, time.Now()
	for pauses := (retry.Backoff{Min: 5 * time.Millisecond, Max: cl.tick}); !done(); {
		deleted := cl.writer.Logs.Get(r.log.ID) != r.log
		if time.Since(began) >= patience || deleted || cl.writer.Err() != nil || pauses.Wait(ctx) != nil {
			return false
		}
	}
	return true
}

// awaitRemovals lets the files that earlier merges have replaced go, if the next merge needs their room.
func (r *round) awaitRemovals(ctx context.Context, bytes int64) {
	w := r.cleaner.writer
	done := func() bool {
		s := w.Space.Now()
		return bytes <= ampleRoom(s) || s.Leaving == 0
	}
	if r.waitedInVain || done() {
		return
	}
	w.RequestCheckpoint()
	w.UploadDue.Send() // A snapshot may hold the files.
	r.waitedInVain = !r.await(ctx, spacePatience, done)
}

// removeLeftover frees the room of a segment's next generation, if a crash has left that unfinished.
func (cl *Cleaner) removeLeftover(seg *segment.Segment) error {
	leftover := segment.Draft{Segment: seg.Log.NewSegment(seg.Base, seg.Generation+1)}
	if size, _ := vfs.FileSize(cl.dir.FS, leftover.Name); size == 0 { // There is seldom such a file.
		return nil
	}
	if err := errors.Join(leftover.Discard(), cl.dir.FS.Sync(seg.Log.ID.Dir())); err != nil {
		return err
	}
	return cl.writer.Measure()
}

// awaitUploads keeps what a round has downloaded from piling up on the disk, before the merge at an offset.
func (r *round) awaitUploads(ctx context.Context, at int64) bool {
	l, w := r.log, r.cleaner.writer
	return r.await(ctx, uploadPatience, func() bool {
		l.Lock()
		defer l.Unlock()
		var pending int64
		for _, seg := range l.Segments[:l.IndexAfter(at-1)] {
			pending += seg.Size() - seg.Uploaded
		}
		if _, more := r.segmentAt(at); !more || !l.Tiered() || pending <= w.Space.SegmentBytes()/2 {
			return true
		}
		w.UploadDue.Send()
		return false
	})
}

// borrow reports whether producers can spare so many bytes, once local copies have made way.
func (r *round) borrow(ctx context.Context, bytes int64) bool {
	account := r.cleaner.space
	spare := func() bool {
		s := account.Now()
		return s.Room()-bytes >= s.Headroom
	}
	r.log.Lock()
	mayWait := r.worker == remoteWorker || r.worker == localWorker && !r.urgent && r.log.Tiered()
	r.log.Unlock()
	if spare() || !mayWait {
		return spare()
	}
	account.Update(func(s *space.State) { s.Workspace.Wanted += bytes })
	defer account.Update(func(s *space.State) { s.Workspace.Wanted -= bytes })
	account.Wake.Send()
	r.await(ctx, spacePatience, func() bool { return spare() || !r.cleaner.roomMayCome() })
	return spare()
}

// roomMayCome reports whether files are leaving, or the disk has records that it can evict once they are uploaded.
func (cl *Cleaner) roomMayCome() bool {
	s := cl.space.Now()
	return s.Leaving > 0 || s.Eviction == space.EvictionAllowed &&
		slices.ContainsFunc(cl.writer.Logs.All(), func(l *writer.Log) bool {
			l.Lock()
			defer l.Unlock()
			return l.Tiered() && !l.Config.Internal && l.FirstLocal() >= 0
		})
}

// lease is the space that a new segment has taken until it is swapped in.
type lease struct {
	round    *round
	download bool
	bytes    int64
}

func (le *lease) grow(ctx context.Context, size int64) error {
	cl, more := le.round.cleaner, size-le.bytes
	if le.download && !le.round.borrow(ctx, more) || !le.download && more > cl.mostRoom(cl.space.Now()) {
		return cmp.Or(ctx.Err(), errNoRoom)
	}
	le.resize(size)
	return nil
}

func (le *lease) resize(size int64) {
	more := size - le.bytes
	le.bytes = size
	le.round.cleaner.space.Update(func(s *space.State) {
		s.Free -= max(more, 0) // What the lease gives back counts once it has been measured.
		if le.download {
			s.Workspace.Downloading += more
		} else {
			s.Workspace.Rewriting += more
		}
	})
}

func (le *lease) end() {
	le.resize(0)
	_ = le.round.cleaner.writer.Measure() // The next round of making room reports a failure.
}
