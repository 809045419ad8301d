package writer

import (
	"context"
	"slices"
	"time"

	"skerry/storage"
)

const (
	maxQueued = 32
	// maxImages bounds the memory of the queued snapshots, at about 250 bytes for each log and segment.
	maxImages = 20_000
	// pagesPerImage pages of producers count as one image, since most of their data is shared with the store.
	pagesPerImage = 4
	// maxObsoleteBytes is the disk space that a queued snapshot may keep from being freed by deletion and compaction.
	maxObsoleteBytes = 64 << 20
)

// queued is a snapshot that waits to become the bucket's state.
type queued struct {
	snapshot *storage.Snapshot
	at       time.Time
	images   int
	// consumed means that a draft has freed each log's image as it copied it, since there is no memory for both a large
	// snapshot and its manifest. No second draft can be made of such a snapshot.
	consumed bool
}

// large reports whether the snapshot alone takes all the memory that the queue may use.
func (c *queued) large() bool { return c.images > maxImages }

// queue has the oldest snapshot first. Snapshots are still taken during an outage, so that the state that a restore
// would get advances while the backlog drains.
type queue []*queued

// TakeSnapshot queues a snapshot for PublishNext to upload. The caller sets stalled if uploads have been failing.
func (w *Writer) TakeSnapshot(ctx context.Context, now time.Time, stalled bool) error {
	allowed := int64(maxObsoleteBytes)
	if _, free, err := w.store.Space(); err == nil {
		allowed = min(allowed, free/8) // Deleting a topic must still free a full disk.
	}
	// The snapshot that is being uploaded is kept whatever it pins, or steady compaction would let no upload finish.
	w.drop(func(old *queued) bool {
		return (stalled || old != w.queue[0]) && old.snapshot.ObsoleteBytes() > allowed
	})
	// There is no memory for a second snapshot of that size.
	if w.snapshotDeferred = len(w.queue) > 0 && w.queue[len(w.queue)-1].large(); w.snapshotDeferred {
		return nil
	}
	if w.repairs.pending() {
		w.store.Tier().ResendAll()
	}
	snapshot, err := w.store.Tier().SnapshotChanges(ctx)
	if err != nil {
		return err
	}
	c := &queued{snapshot: snapshot, at: now}
	for _, l := range snapshot.Logs {
		c.images += 1 + len(l.Segments) + len(l.Producers)/pagesPerImage
	}
	w.queue = append(w.queue, c)
	for len(w.queue) > max(min(maxQueued, maxImages/max(c.images, 1)), 2) {
		closest := w.queue.closest()
		w.drop(func(old *queued) bool { return old == closest })
	}
	return nil
}

func (w *Writer) drop(match func(*queued) bool) {
	w.queue.dropIf(match)
	if a := w.attempt; a != nil && a.source != nil && !slices.Contains(w.queue, a.source) && len(a.uploads) > 0 {
		w.abandon()
	}
}

func (q *queue) dropIf(match func(*queued) bool) {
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

// unpin releases the confirmed parts of the snapshots, so that the store may evict them.
func (q queue) unpin() {
	for _, c := range q {
		c.snapshot.ReleaseConfirmed()
	}
}

// closest returns the snapshot, other than the first and last, whose removal leaves the shortest gap in time.
func (q queue) closest() *queued {
	gap := func(i int) time.Duration { return q[i+1].at.Sub(q[i-1].at) }
	best := 1
	for i := 2; i < len(q)-1; i++ {
		if gap(i) < gap(best) {
			best = i
		}
	}
	return q[best]
}
