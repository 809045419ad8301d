// Package remote is the store's side of tiering: which bytes are due for the remote tier, and which may leave the
// disk or come back to it. The store only ever reads from the remote tier. Package tiering drives the rest.
//
//	snapshot.go     The uploader reads new bytes from a snapshot of all logs, through image.go.
//	confirm.go      It says what the remote tier now holds for good.
//	evict.go        Local copies of that go.
//	adopt.go        Another store takes over, or mirrors, the logs of a snapshot.
//	download.go     Remote segments come back to the disk, as download_plan.go chooses.
//	copy.go         The uploader verifies what the remote tier has.
//	reconstruct.go  A log's lost state is worked out from its remote segments.
//
// Its state is in the logs, which it reads under their own locks, and changes through the writer.
package remote

import (
	"context"
	"errors"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/reader"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
	"sync/atomic"
)

// Tier is a store's remote tier. It is safe for concurrent use.
type Tier struct {
	writer *writer.Writer
	reader *reader.Reader
	dir    *segment.Dir
	// allLocal means that no remote tier is configured, and no log has been found to need one.
	allLocal atomic.Bool
}

// New returns the tier of a store, whether or not that has a [segment.Remote].
func New(w *writer.Writer, r *reader.Reader) *Tier { return &Tier{writer: w, reader: r, dir: w.Dir} }

// HasRemote reports whether any records are only in the remote tier.
func (t *Tier) HasRemote() (found bool) {
	if t.allLocal.Load() {
		return false
	}
	t.writer.Logs.Each(func(l *writer.Log) { found = found || l.HasRemote() })
	t.allLocal.Store(!found && t.dir.Remote == nil)
	return found
}

// UploadBacklog returns the bytes that have yet to be uploaded, and at least the age of the oldest in milliseconds.
func (t *Tier) UploadBacklog() (bytes, age int64) {
	now := t.dir.Clock.Read()
	for _, l := range t.writer.Unsent.Logs() {
		l.Lock()
		if tiers := l.Tiers(); tiers.PendingBytes > 0 && !l.Deleted {
			bytes, age = bytes+tiers.PendingBytes, max(age, now.Age(tiers.PendingSince))
		}
		l.Unlock()
	}
	return bytes, age
}

// withChain calls use with the head that has an id and its continuations, under their log's lock, if a log has them.
func (t *Tier) withChain(id segment.ID, use func(chain []*segment.Segment)) {
	if l := t.writer.Logs.Get(id.Log); l != nil {
		l.Lock()
		defer l.Unlock()
		if chain := l.Chain(id); len(chain) > 0 {
			use(chain)
		}
	}
}

// LocalFrom returns the position from which the disk has each stream of a segment, and whether a log has the segment.
func (t *Tier) LocalFrom(id segment.ID) (from [segment.StreamCount]int64, inLog bool) {
	t.withChain(id, func(chain []*segment.Segment) {
		inLog = true
		if chain[0].Remote {
			from = chain[0].StreamBytes()
		}
	})
	return from, inLog
}

// GiveUp removes from the chosen logs all that has left the disk, and returns the offsets. It is for a remote tier
// that is gone for good.
func (t *Tier) GiveUp(
	ctx context.Context, chosen func(segment.LogID) bool,
) (map[segment.LogID][]damage.OffsetRange, error) {
	lost := map[segment.LogID][]damage.OffsetRange{}
	for _, l := range t.writer.Logs.All() {
		l.Lock()
		more := l.HasRemote()
		l.Unlock()
		for more = more && chosen(l.ID); more; {
			seq, err := t.writer.Edit(l, entry.GapBytes, func() (entry.Entry, error) {
				e, offsets := dropFirstRemote(l)
				if e.Kind != 0 && offsets.First <= offsets.Last {
					lost[l.ID] = append(lost[l.ID], offsets)
				}
				return e, nil
			})
			if err != nil && !errors.Is(err, fault.ErrDeleted) {
				return lost, err
			}
			more = seq != 0
		}
	}
	return lost, t.writer.Wait(ctx, t.writer.LastSeq())
}

// dropFirstRemote moves the log's start past its first remote segment, or leaves a gap if older records are local.
func dropFirstRemote(l *writer.Log) (e entry.Entry, offsets damage.OffsetRange) {
	i := slices.IndexFunc(l.Segments, func(seg *segment.Segment) bool { return seg.Remote })
	if i < 0 {
		return e, offsets
	}
	seg, next := l.Segments[i], l.Segments[i+1].Base
	offsets = damage.OffsetRange{First: max(seg.Base, l.Partition.Start), Last: seg.End() - 1}
	if first := l.FirstLocal(); first < 0 || first > i {
		return entry.Entry{Kind: entry.Trim, Number: next}, offsets
	}
	return entry.Gap(seg, next), offsets
}
