package cleaner

import (
	"context"
	"errors"
	"maps"
	"math"
	"skerry/protocol"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// merge is neighbouring segments that a round has claimed, and that are to become one.
type merge struct {
	group []*segment.Segment
	// next is the base offset of the segment after the group.
	next     int64
	download bool // Some of the segments are remote.
	ample    bool // There is room even if all of their records stay.
	swapped  segment.Seq
}

// replaceAll is one pass over the segments, from where the last pass has durably got to.
func (r *round) replaceAll(ctx context.Context) error {
	r.skippedTo, r.lacked, r.replaced = 0, math.MaxInt64, false
	r.transactions.surviving = map[int64]bool{}
	at := r.from
	if r.localOnly {
		r.skipTo(r.from)
	} else if note := r.latest.Note(); note != nil {
		at = max(at, r.resume(note))
	}
	for {
		if r.worker == remoteWorker && !r.awaitUploads(ctx, at) {
			return errLater
		}
		m, err := r.nextMerge(at)
		if m == nil {
			return err
		}
		err = r.replace(ctx, m)
		r.log.EndCompacting(m.group...)
		if err == nil && r.skippedTo == 0 && r.latest.Saved() {
			err = r.noteProgress(ctx, m)
		}
		if err != nil {
			return err
		}
		at = m.next
	}
}

// skipTo notes that older records may remain, which later tombstones and markers then have to outlive.
func (r *round) skipTo(offset int64) { r.skippedTo, r.purgeBelow = offset, 0 }

func (r *round) skipForRoom(m *merge, need int64) {
	r.lacked = min(r.lacked, need)
	r.skipTo(m.next)
}

// noteProgress stores the next offset, and the producers whose transactions have batches before it.
func (r *round) noteProgress(ctx context.Context, m *merge) error {
	if err := r.cleaner.writer.Wait(ctx, m.swapped); err != nil {
		return err
	}
	note := slices.AppendSeq([]int64{m.next}, maps.Keys(r.transactions.surviving))
	return r.latest.SetNote(segment.AppendVarlongs(nil, note...))
}

// resume is the inverse of noteProgress.
func (r *round) resume(note []byte) (next int64) {
	in := kbin.Reader{Src: note}
	for next = in.Varlong(); len(in.Src) > 0; {
		r.transactions.surviving[in.Varlong()] = true
	}
	return next
}

// nextMerge claims the segments from an offset on, and returns nil at the round's end.
func (r *round) nextMerge(at int64) (*merge, error) {
	l := r.log
	l.Lock()
	defer l.Unlock()
	for {
		first, found := r.segmentAt(at)
		if !found {
			return nil, nil
		}
		seg := l.Segments[first]
		if err := r.obstacle(seg); err != nil {
			return nil, err
		}
		// A segment that starts before the offset has been joined to another since the last merge.
		if seg.Base >= at && r.mayReplace(seg) {
			return r.mergeFrom(first), nil
		}
		at = l.Segments[first+1].Base
		r.skipTo(at)
	}
}

// mayReplace needs the log's lock. A new segment has no index of aborts, so no skipped segment may need this one's.
func (r *round) mayReplace(seg *segment.Segment) bool {
	return !r.log.Compacting(seg) && seg.Final && r.mayTake(seg) &&
		(seg.Aborts.End() == 0 || seg.Aborts.Floor() >= r.skippedTo)
}

// mergeFrom takes neighbours while they fit in one segment, and in the room that there is. It needs the log's lock.
func (r *round) mergeFrom(first int) *merge {
	l, account := r.log, r.cleaner.space
	rest := l.Segments[first:]
	limit, room := min(l.MaxSegmentBytes(), account.SegmentBytes()), ampleRoom(account.Now())
	if r.config.Internal || rest[0].Remote {
		room = math.MaxInt64
	}
	n, size := 1, rest[0].Size()
	for ; rest[n].Base < r.end && size+rest[n].Size() <= min(limit, room); n++ {
		if !r.mayReplace(rest[n]) || r.obstacle(rest[n]) != nil {
			break
		}
		size += rest[n].Size()
	}
	m := &merge{group: slices.Clone(rest[:n]), next: rest[n].Base, ample: size <= room}
	m.download = slices.ContainsFunc(m.group, func(seg *segment.Segment) bool { return seg.Remote && seg.Size() > 0 })
	l.BeginCompacting(m.group...)
	return m
}

// replace carries out a merge, or skips it if there is no room.
func (r *round) replace(ctx context.Context, m *merge) error {
	cl := r.cleaner
	if !m.ample {
		if err := cl.removeLeftover(m.group[0]); err != nil {
			return err
		}
	}
	var need int64
	// Reading twice is cheaper than wearing the flash for nothing, but a third download is not.
	if len(m.group) == 1 && (!m.download || !r.latest.Overflowed() && m.next <= r.dirtyFrom) {
		var changes bool
		var err error
		if changes, need, err = r.survey(ctx, m); !changes || err != nil {
			return err
		}
	}
	if !m.ample {
		r.awaitRemovals(ctx, need)
		if need > max(cl.mostRoom(cl.space.Now()), 0) {
			r.skipForRoom(m, need)
			return ctx.Err()
		}
	}
	err := r.rewrite(ctx, m)
	if errors.Is(err, errNoRoom) && !m.download {
		r.skipForRoom(m, m.group[0].LockedView().Durable)
		return nil
	}
	return err
}

// survey reports whether a segment would change and, unless the room is ample, about how much of it would stay.
func (r *round) survey(ctx context.Context, m *merge) (changes bool, bytes int64, err error) {
	surviving := maps.Clone(r.transactions.surviving)
	err = r.scan(ctx, m.group[0], 0, func(b protocol.Batch) error {
		v, err := r.judge(b)
		if changes = changes || v.changes(); err == nil && changes && m.ample {
			return fault.ErrStop
		}
		if v.kept > 0 || v.keepEmpty {
			records := int64(len(b) - protocol.BatchHeaderSize)
			bytes += protocol.BatchHeaderSize + records*int64(v.kept)/int64(max(v.kept+v.dropped, 1))
		}
		return err
	})
	if changes {
		r.transactions.surviving = surviving // The rewrite will judge the same batches again.
	}
	if errors.Is(err, fault.ErrStop) {
		err = nil
	}
	return changes, bytes, err
}

// rewrite writes the segment that replaces a merge's, unless that turns out the same as the merge's only one.
func (r *round) rewrite(ctx context.Context, m *merge) error {
	out, err := r.log.NewDraft(m.group[0].Base, m.group[0].Generation+1, !m.download)
	if err != nil {
		return err
	}
	if !r.config.Internal {
		space := &lease{round: r, download: m.download}
		out.Grow = func(size int64) error { return space.grow(ctx, size) }
		defer space.end()
	}
	changes := len(m.group) > 1
	for i := 0; i < len(m.group) && err == nil; i++ {
		old := m.group[i].LockedView()
		err = r.scan(ctx, old.Segment, 0, func(b protocol.Batch) error {
			v, err := r.judge(b)
			if err != nil {
				return err
			}
			changes = changes || v.changes()
			return r.copy(out, b, v, old.Index.End().AppendTime)
		})
		out.Index.Inherit(old.Index)
	}
	if err == nil && changes {
		if err = out.Finish(); err == nil {
			err = r.swap(out, m)
		}
	}
	if err != nil || !changes {
		return errors.Join(err, out.Discard())
	}
	return nil
}

// swap puts the new segment in place, unless the log has meanwhile dropped any of the old ones.
func (r *round) swap(out *segment.Draft, m *merge) (err error) {
	w, state := r.cleaner.writer, out.AppendState(nil)
	m.swapped, err = w.Edit(r.log, int64(len(state)), func() (entry.Entry, error) {
		switch {
		case slices.ContainsFunc(m.group, (*segment.Segment).Retired):
			return entry.Entry{}, fault.ErrDeleted
		case r.lostSince():
			return entry.Entry{}, errLater
		}
		return entry.Entry{Kind: entry.Swap, Number: m.next, Data: state}, nil
	})
	if err != nil {
		return err
	}
	r.replaced = true
	w.CommitNow()
	if r.urgent {
		w.RequestCheckpoint() // The old files go only after a checkpoint.
	}
	return nil
}
