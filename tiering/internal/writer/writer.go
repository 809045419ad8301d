// Package writer is the one owner of a site's prefix. It uploads, publishes
// manifests, and deletes what they have dropped.
//
//	queue.go    a snapshot of the store waits its turn
//	draft.go    what the bucket lacks of it becomes objects and a manifest
//	prune.go    ... which also drops what has left the logs
//	rewrite.go  ... empties wasteful objects
//	repair.go   ... and replaces what the bucket has lost
//	writer.go   the objects go up, then the manifest, and then the store is told
//	owner.go    ... as long as no other box has taken the prefix
//	collect.go  after a grace period, what was dropped is deleted
//	recount.go  ... and so is what only a lost page named
//	erase.go    a shared object that has long held deleted records is emptied too
//
// It has no goroutine and no clock, and is not safe for concurrent use.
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

// MaxStepBytes is the most that is uploaded between two manifests, and so the largest object.
const MaxStepBytes = 64 << 20

// Options configure a Writer.
type Options struct {
	Site   string
	Prefix string
	// Destination tells this server, bucket and prefix from any other.
	Destination string
	Bucket      bucket.Bucket // all of it
	Reader      *reader.Reader
	Logger      *slog.Logger
	// Grace is how long an object outlives the last manifest that needed it.
	Grace time.Duration
	// Random names writers.
	Random func() uint32
}

// Writer uploads one store.
type Writer struct {
	Options
	site  bucket.Bucket
	store *storage.Store
	note  Note
	id    uint32

	head      *manifest.Manifest // the newest in the bucket, or nil
	owned     bool               // head is ours
	checkedAt time.Time          // when that was last seen
	queue     queue
	// owesCut means that a snapshot is due as soon as the queue is empty.
	owesCut bool
	// wasteful keeps track of the shared objects that may be worth emptying.
	wasteful  wasteful
	attempt   *attempt
	collector collector
	repairs   repairs
	eraser    eraser
	// unreachable has the shared objects whose last users were in a lost page. They wait for a recount.
	unreachable map[extent.Object]bool
	uploaded    int64
	foundGap    bool
	// Rewriting that has failed is left alone until then, so that it cannot hold up uploads.
	nextRewrite time.Time
	// reaches is the time of the latest snapshot that the bucket holds whole.
	reaches time.Time
}

// TakeGap reports, once and after it is published, that a manifest has had to stand in for lost bytes.
func (w *Writer) TakeGap() bool {
	if !w.foundGap || w.attempt != nil {
		return false
	}
	w.foundGap = false
	return true
}

// attempt is a draft on its way to the bucket. It outlives failures, so that each object is sent once.
type attempt struct {
	manifest *manifest.Manifest
	uploads  []upload
	object   []byte // the manifest's
	cut      *cut   // It is nil for an erasure.
	whole    bool   // it has all of the cut
	more     bool   // there is more to prune or repair
	repaired int    // which list of faults it deals with, if any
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
	w := &Writer{Options: options, site: bucket.Within(options.Bucket, options.Prefix), store: store, note: note, id: options.Random()}
	store.ResendAll() // An earlier writer of this store may have settled snapshots.
	w.unreachable = map[extent.Object]bool{}
	if w.note.Destination = cmp.Or(note.Destination, w.Destination); w.note.Destination != w.Destination {
		w.note.Destination = noDestination
		w.note.Scrub.ProvenAt, w.note.Scrub.RanAt = 0, 0 // A copy may lack objects, so a scrub is due.
		store.WithdrawConfirmations()
	} else if note.Reaches != 0 {
		w.reaches = time.UnixMilli(note.Reaches)
	}
	return w, nil
}

// Close lets go of the snapshots that wait.
func (w *Writer) Close() { w.drop(func(*cut) bool { return true }) }

// Published returns the number of the latest manifest, and the time up to which the bucket is known to hold everything.
func (w *Writer) Published() (number int64, reaches time.Time) { return w.note.Number, w.reaches }

// Uploaded counts the bytes of the objects that this writer has sent.
func (w *Writer) Uploaded() int64 { return w.uploaded }

// Owns reports whether the newest manifest, when it was last looked for, was this box's.
func (w *Writer) Owns() bool { return w.owned }

// Step publishes one manifest, with up to maxBytes more of the oldest snapshot
// that waits. It uses the bucket only if there is something to say.
func (w *Writer) Step(ctx context.Context, now time.Time, maxBytes int64) (more bool, err error) {
	if !w.owned {
		if err := w.load(ctx, now); err != nil {
			return true, err
		}
	}
	if w.owesCut && len(w.queue) == 0 {
		if err := w.Cut(ctx, now, false); err != nil {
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
		w.drop(func(c *cut) bool { return c == w.queue[0] }) // a later one will not name those bytes
	}
	if err != nil {
		return true, err
	}
	w.attempt = nil
	w.repairs.published(a)
	if a.cut != nil {
		w.confirm(a)
	}
	return len(w.queue) > 0 || w.owesCut, nil
}

func (w *Writer) publish(ctx context.Context, now time.Time, a *attempt) error {
	tried := w.note.hasTried(w.id)
	// A manifest that has been sent may be there, and sending it again finds out.
	if !tried {
		if err := w.sendObjects(ctx, now, a); err != nil {
			return err
		}
		if err := w.announce(ctx); err != nil {
			return err
		}
	}
	err := w.site.PutIfAbsent(uplink.WithPriority(ctx, uplink.Urgent), manifest.Key(a.manifest.Number), a.object)
	if errors.Is(err, bucket.ErrExists) {
		return w.lost(ctx, now)
	}
	if err == nil {
		// The number may have been free only because a later owner has collected it.
		err = w.checkNewest(ctx, now, a.manifest.Number)
	}
	if err != nil {
		return err
	}
	w.collector.published(w.head, a.manifest, now.Add(w.Grace))
	w.accept(a.manifest)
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

// confirm tells the store what the head holds: of an attempt's logs, or with none, of all.
func (w *Writer) confirm(a *attempt) {
	var only *storage.Snapshot
	if a != nil {
		only = a.cut.snapshot
	}
	limits := w.repairs.limits(w.store)
	w.store.ConfirmUploads(func(id storage.SegmentID) int64 {
		if limit, faulty := limits[id]; faulty {
			return limit
		}
		return w.head.Segment(id).Streams[storage.DataStream].Span()
	}, only)
	if a != nil && a.whole {
		w.reaches, w.note.Destination = a.cut.at, w.Destination
		if only.ConfirmWhole(); !a.more {
			only.Settle()
			w.queue.dropIf(func(c *cut) bool { return c == a.cut })
		}
	}
	w.queue.unpin()
}

// abandon gives up the attempt. The next has another writer's name, which makes orphans of its objects.
func (w *Writer) abandon() {
	if w.attempt != nil {
		w.attempt, w.id = nil, w.Random()
	}
}
