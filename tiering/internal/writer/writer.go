// Package writer is the only code that changes a site's prefix. It uploads snapshots of a store, publishes manifests,
// and deletes the objects that they no longer need. Package tiering defines the terms.
//
// An upload goes through these files in order:
//
//	queue.go    holds snapshots of the store until they are uploaded
//	draft.go    turns the bytes that the bucket lacks into objects and a draft manifest
//	prune.go    drops from the draft the logs and segments that the store has deleted
//	rewrite.go  moves live extents out of shared objects that are mostly dead
//	repair.go   replaces extents that the bucket has lost
//	writer.go   uploads the objects, publishes the manifest, and confirms it to the store
//	owner.go    checks throughout that no other box has taken the prefix
//
// These files work between uploads:
//
//	collect.go  deletes dropped objects after a grace period, and orphans
//	recount.go  finds the objects that only a lost page named
//	erase.go    rewrites shared objects that have held deleted records for 28 days
//	unfence.go  takes the prefix back from another box, with reconcile.go
//
// Three rules keep the bucket restorable through any crash. Objects are uploaded before the manifest that names them. A
// manifest is written only if its number is free. Nothing is confirmed or deleted until a listing has shown that this
// box's manifest is the newest.
//
// A Writer has no goroutine, is given the time by its caller, and is not safe for concurrent use.
package writer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/base/uplink"
	"skerry/storage"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/reader"
)

// MaxManifestBytes is the most data that one manifest adds, and so also the size of the largest object.
const MaxManifestBytes = 64 << 20

// Options configure a Writer.
type Options struct {
	Site   string
	Prefix string
	// Destination identifies the server, bucket and prefix, so that a change of any of them is noticed.
	Destination string
	Bucket      bucket.Bucket // Bucket is the whole bucket, not only the prefix.
	Reader      *reader.Reader
	Logger      *slog.Logger
	// Grace is how long an object outlives the last manifest that needed it.
	Grace time.Duration
	// Random generates writer ids.
	Random func() uint32
}

// Writer uploads one store.
type Writer struct {
	Options
	site  bucket.Bucket
	store *storage.Store
	note  Note
	id    uint32

	head      *manifest.Manifest // head is the newest manifest in the bucket, or nil.
	owned     bool               // owned means that this box published head.
	checkedAt time.Time          // checkedAt is when head was last seen to be the newest.
	queue     queue
	// snapshotDeferred means that a snapshot is due as soon as the queue is empty.
	snapshotDeferred bool
	// candidates tracks the shared objects that may be worth rewriting.
	candidates candidates
	attempt    *attempt
	collector  collector
	repairs    repairs
	eraser     eraser
	// unreachable has the shared objects whose last extents were listed in a lost page. A recount frees them.
	unreachable map[extent.Object]bool
	uploaded    int64
	foundGap    bool
	// nextRewrite is when a failed rewrite is tried again, so that it cannot hold up uploads.
	nextRewrite time.Time
	// reaches is the time of the latest snapshot that the bucket holds whole.
	reaches time.Time
}

// TakeGap reports whether a published manifest has gained a placeholder for lost bytes since the last call.
func (w *Writer) TakeGap() bool {
	if !w.foundGap || w.attempt != nil {
		return false
	}
	w.foundGap = false
	return true
}

// attempt is a finished draft that is being uploaded. It is kept through failures, so that each object is sent once.
type attempt struct {
	manifest *manifest.Manifest
	uploads  []upload
	object   []byte  // object is the encoded manifest.
	source   *queued // source is nil for an erasure.
	whole    bool    // whole means that the manifest covers all of the snapshot.
	more     bool    // more means that segments remain to be pruned or repaired.
	repaired int     // repaired is the version of the fault list that it deals with, or 0.
}

type upload struct {
	object extent.Object
	source io.ReaderAt
	size   int64
}

// New returns the writer of a store. It does not use the bucket yet.
func New(store *storage.Store, options Options) (*Writer, error) {
	note, err := ReadNote(store)
	if err != nil {
		return nil, err
	}
	w := &Writer{
		Options: options, site: bucket.Within(options.Bucket, options.Prefix), store: store, note: note,
		id: options.Random(),
	}
	store.Tier().ResendAll() // An earlier writer of this store may have settled snapshots.
	w.unreachable = map[extent.Object]bool{}
	if w.note.Destination = cmp.Or(note.Destination, w.Destination); w.note.Destination != w.Destination {
		w.note.Destination = noDestination
		w.note.Scrub.ProvenAt, w.note.Scrub.RanAt = 0, 0 // A copy may lack objects, so a scrub is due.
		store.Tier().WithdrawConfirmations()
	} else if note.Reaches != 0 {
		w.reaches = time.UnixMilli(note.Reaches)
	}
	return w, nil
}

// Close releases the queued snapshots.
func (w *Writer) Close() { w.drop(func(*queued) bool { return true }) }

// Published returns the number of the latest manifest, and the time up to which the bucket is known to hold everything.
func (w *Writer) Published() (number int64, reaches time.Time) { return w.note.Number, w.reaches }

// Uploaded counts the bytes of the objects that this writer has sent.
func (w *Writer) Uploaded() int64 { return w.uploaded }

// Owns reports whether the newest manifest, when it was last looked for, was this box's.
func (w *Writer) Owns() bool { return w.owned }

// PublishNext publishes one manifest, which adds up to maxBytes of the oldest queued snapshot. It makes no request if
// nothing has changed.
func (w *Writer) PublishNext(ctx context.Context, now time.Time, maxBytes int64) (more bool, err error) {
	if !w.owned {
		if err := w.load(ctx, now); err != nil {
			return true, err
		}
	}
	if w.attempt == nil && len(w.queue) > 0 && w.queue[0].consumed {
		// The snapshot's draft has failed or was abandoned. A new snapshot has all of the same changes.
		w.drop(func(c *queued) bool { return c.consumed })
		w.snapshotDeferred = true
	}
	if w.snapshotDeferred && len(w.queue) == 0 {
		if err := w.TakeSnapshot(ctx, now, false); err != nil {
			return true, err
		}
	}
	if w.attempt == nil && len(w.queue) > 0 {
		w.attempt, err = w.draft(ctx, now, w.queue[0], maxBytes)
	}
	a := w.attempt
	if a == nil && err == nil {
		return false, nil
	}
	if err == nil && a.object != nil {
		err = w.publish(ctx, now, a)
	}
	if errors.Is(err, storage.ErrNotLocal) && len(w.queue) > 0 {
		// A later snapshot will not name the bytes that are gone.
		w.drop(func(c *queued) bool { return c == w.queue[0] })
	}
	if err != nil {
		return true, err
	}
	w.attempt = nil
	w.repairs.published(a)
	if a.source != nil {
		w.confirm(a)
	}
	return len(w.queue) > 0 || w.snapshotDeferred, nil
}

func (w *Writer) publish(ctx context.Context, now time.Time, a *attempt) error {
	tried := w.note.hasTried(w.id)
	// A manifest that was sent before may have arrived, and sending it again finds that out.
	if !tried {
		if err := w.sendObjects(ctx, now, a); err != nil {
			return err
		}
		if err := w.recordIntent(ctx); err != nil {
			return err
		}
	}
	err := w.site.PutIfAbsent(uplink.WithPriority(ctx, uplink.Urgent), manifest.Key(a.manifest.Number), a.object)
	if errors.Is(err, bucket.ErrExists) {
		return w.handleConflict(ctx, now)
	}
	if err == nil {
		// The number may have been free only because a later owner has deleted that manifest.
		err = w.checkNewest(ctx, now, a.manifest.Number)
	}
	if err != nil {
		return err
	}
	w.collector.published(w.head, a.manifest, now.Add(w.Grace))
	w.setHead(a.manifest)
	return nil
}

func (w *Writer) sendObjects(ctx context.Context, now time.Time, a *attempt) error {
	if err := w.checkNewest(ctx, now, w.head.Number); err != nil {
		return err
	}
	if w.head.Number == 0 {
		if err := bucket.CheckFencing(ctx, w.site, probeKey(1, w.id)); err != nil {
			return err
		}
	}
	var recent window
	for ; len(a.uploads) > 0; a.uploads = a.uploads[1:] {
		u := a.uploads[0]
		if err := w.site.Upload(ctx, u.object.Key(), recent.over(u.source, u.size), u.size); err != nil {
			return fmt.Errorf("upload %s: %w", u.object.Key(), err)
		}
		w.uploaded += u.size
	}
	return nil
}

// confirm tells the store how much of each segment the head holds. It covers the attempt's logs, or all logs if a is
// nil.
func (w *Writer) confirm(a *attempt) {
	var only *storage.Snapshot
	if a != nil {
		only = a.source.snapshot
	}
	limits := w.repairs.limits(w.store)
	w.store.Tier().ConfirmUploads(func(id storage.SegmentID) int64 {
		if limit, faulty := limits[id]; faulty {
			return limit
		}
		return w.head.Segment(id).Streams[storage.DataStream].Span()
	}, only)
	if a != nil && a.whole {
		w.reaches, w.note.Destination = a.source.at, w.Destination
		only.ConfirmWhole()
		if !a.more {
			only.Settle()
			w.queue.dropIf(func(c *queued) bool { return c == a.source })
		}
	}
	w.queue.unpin()
}

// abandon gives up the attempt. The next attempt gets a new writer id, so this one's objects become orphans and are
// swept.
func (w *Writer) abandon() {
	if w.attempt != nil {
		w.attempt, w.id = nil, w.Random()
	}
}
