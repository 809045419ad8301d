package writer

import (
	"context"
	"slices"
	"time"

	"skerry/storage"
)

const (
	maxCuts = 32
	// maxImages bounds the memory of the cuts that wait, at about 250 bytes for each log and segment.
	maxImages = 20_000
	// pagesPerImage of producers take as much. The data of most is shared with the store.
	pagesPerImage = 4
	// maxObsoleteBytes is the disk space that a cut may keep from deletion and compaction.
	maxObsoleteBytes = 64 << 20
)

// cut is a snapshot that is to become the bucket's state.
type cut struct {
	snapshot *storage.Snapshot
	at       time.Time
	images   int
}

// queue has the oldest first. Snapshots go on being taken through an outage, so
// that while the backlog drains, the state that a restore would get moves on.
type queue []*cut

// Cut takes a snapshot for later steps to upload. Stalled says that those have been failing.
func (w *Writer) Cut(ctx context.Context, now time.Time, stalled bool) error {
	allowed := int64(maxObsoleteBytes)
	if _, free, err := w.store.Space(); err == nil {
		allowed = min(allowed, free/8) // deleting a topic must still free a full disk
	}
	// One that is getting on is kept whatever it holds, or steady compaction would let none finish.
	w.drop(func(old *cut) bool {
		return (stalled || old != w.queue[0]) && old.snapshot.ObsoleteBytes() > allowed
	})
	// There is no memory for a second one of that size.
	if w.owesCut = len(w.queue) > 0 && w.queue[len(w.queue)-1].images > maxImages; w.owesCut {
		return nil
	}
	if w.repairs.pending() {
		w.store.ResendAll()
	}
	snapshot, err := w.store.SnapshotChanges(ctx)
	if err != nil {
		return err
	}
	c := &cut{snapshot: snapshot, at: now}
	for _, l := range snapshot.Logs {
		c.images += 1 + len(l.Segments) + len(l.Producers)/pagesPerImage
	}
	w.queue = append(w.queue, c)
	for len(w.queue) > max(min(maxCuts, maxImages/max(c.images, 1)), 2) {
		closest := w.queue.closest()
		w.drop(func(old *cut) bool { return old == closest })
	}
	return nil
}

func (w *Writer) drop(match func(*cut) bool) {
	w.queue.dropIf(match)
	if a := w.attempt; a != nil && a.cut != nil && !slices.Contains(w.queue, a.cut) && len(a.uploads) > 0 {
		w.abandon()
	}
}

func (q *queue) dropIf(match func(*cut) bool) {
	var kept queue
	for _, c := range *q {
		if match(c) {
			c.snapshot.Release()
		} else {
			kept = append(kept, c)
		}
	}
	*q = kept
}

// unpin lets the disk give up what has been confirmed.
func (q queue) unpin() {
	for _, c := range q {
		c.snapshot.ReleaseConfirmed()
	}
}

// closest returns the inner cut whose loss leaves the smallest gap.
func (q queue) closest() *cut {
	gap := func(i int) time.Duration { return q[i+1].at.Sub(q[i-1].at) }
	best := 1
	for i := 2; i < len(q)-1; i++ {
		if gap(i) < gap(best) {
			best = i
		}
	}
	return q[best]
}
