package writer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"skerry/internal/base/bucket"
	"skerry/storage"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
)

const (
	noteVersion = 1
	// maxTried bounds the note's size through a crash loop. A request older than that cannot still be in flight.
	maxTried = 64
	// noDestination is a note's destination from a change of bucket until the new bucket holds everything.
	noDestination = "none"
)

// ErrFenced means that this box may not write to the prefix. Except with ErrDamaged, the prefix is another box's.
var ErrFenced = errors.New("nothing is uploaded")

// ErrStranded means that the prefix is not the one that holds the records that have left the disk.
var ErrStranded = errors.New("its old records are only there")

// errTakenOver is the case of ErrFenced that Unfence ends.
var errTakenOver = fmt.Errorf("%w, because this box is fenced", ErrFenced)

// ErrDamaged is the case of ErrFenced in which the prefix is this box's own, and may hold more than its disk.
var ErrDamaged = fmt.Errorf("%w, because this box has lost data to damage", ErrFenced)

// Note is the record of its uploads that a data directory keeps. It distinguishes the manifests that this directory has
// published from those of a restored box, or of a copy of its disk.
type Note struct {
	Version int    `json:"version"`
	Site    string `json:"site"`
	// Number and Writer identify a manifest that this directory published. Tried has the writer ids under which it may
	// have published the next.
	Number  int64    `json:"number,omitempty"`
	Writer  uint32   `json:"writer,omitempty"`
	Tried   []uint32 `json:"tried,omitempty"`
	Reaches int64    `json:"reaches,omitempty"`
	// Destination is where the uploads that the store regards as confirmed were sent.
	Destination string `json:"destination,omitempty"`

	Scrub ScrubNote `json:"scrub,omitzero"`
}

// ReadNote returns a store's note, which is empty if it has never used a bucket.
func ReadNote(store *storage.Store) (note Note, err error) {
	if stored := store.Tier().UploadNote(); len(stored) > 0 {
		if err = json.Unmarshal(stored, &note); err == nil && note.Version != noteVersion {
			err = fmt.Errorf("its record of the bucket has format %d, and this version of Skerry reads format %d",
				note.Version, noteVersion)
		}
	}
	return note, err
}

// Write stores the note durably.
func (n Note) Write(ctx context.Context, store *storage.Store) error {
	n.Version = noteVersion
	encoded, _ := json.Marshal(n) // None of the note's types can fail to encode.
	return store.Tier().SetUploadNote(ctx, encoded)
}

// NoteOf is the note of a data directory that has published a manifest.
func NoteOf(m *manifest.Manifest) Note {
	return Note{Site: m.Site, Number: m.Number, Writer: m.Writer(), Reaches: m.Reaches}
}

// movedTo returns the note updated for a manifest that this directory has published.
func (n Note) movedTo(m *manifest.Manifest) Note {
	next := NoteOf(m)
	next.Destination, next.Scrub = n.Destination, n.Scrub
	return next
}

func (n Note) hasTried(writer uint32) bool { return slices.Contains(n.Tried, writer) }

func (n Note) owns(m *manifest.Manifest) bool {
	return m.Number == n.Number && m.Writer() == n.Writer || m.Number == n.Number+1 && n.hasTried(m.Writer())
}

// recordIntent stores the writer id before a manifest is sent, so that after a crash the box recognises the manifest as
// its own.
func (w *Writer) recordIntent(ctx context.Context) error {
	note := w.note
	note.Site, note.Tried = w.Site, append(slices.Clone(note.Tried[max(len(note.Tried)-maxTried, 0):]), w.id)
	if err := note.Write(ctx, w.store); err != nil {
		return err
	}
	w.note = note
	return nil
}

func (w *Writer) setHead(m *manifest.Manifest) {
	w.head, w.owned = m, true
	if m.Number != w.note.Number {
		w.note = w.note.movedTo(m)
	}
	w.Reader.SetManifest(w.Prefix, m)
}

// load reads the newest manifest, and finds out whose it is.
func (w *Writer) load(ctx context.Context, now time.Time) error {
	w.abandon()
	numbers, err := manifest.List(ctx, w.site, 1)
	if err == nil && w.head != nil && slices.Max(append(numbers, 0)) < w.head.Number {
		w.id = w.Random() // Numbers may be used again, and the keys of objects must not be.
		if err = w.Republish(ctx); err == nil {
			numbers, err = manifest.List(ctx, w.site, 1)
		}
	}
	m := &manifest.Manifest{}
	if err == nil && len(numbers) > 0 {
		m, err = manifest.Load(ctx, w.site, slices.Max(numbers), w.head)
	}
	if err == nil {
		err = w.checkMayContinue(m)
	}
	if err != nil {
		w.Reader.Fail(err)
		return err
	}
	w.setHead(m)
	if m.Restorable {
		w.reaches = time.UnixMilli(m.Reaches)
	}
	w.checkedAt, w.collector = now, newCollector(m, numbers, now, w.Grace)
	w.confirm(nil)
	return nil
}

// checkMayContinue returns an error if this data directory may not continue from a manifest.
func (w *Writer) checkMayContinue(m *manifest.Manifest) error {
	sameSite := m.ClusterID == w.store.ClusterID()
	ledger := w.store.Ledger()
	// Damage may have taken the note. Another box's restore would have a far higher boot number.
	own := sameSite && (w.note.owns(m) || m.Number > 0 && m.Boot < ledger.SalvagedBoot)
	switch {
	case ledger.RemoteMayHaveMore && sameSite:
		w.head = m
		w.Reader.SetManifest(w.Prefix, m)
		return w.damageError(own || m.Number < w.note.Number)
	case own:
		return nil
	case m.Number == 0 && !w.store.Tier().HasRemote():
		return nil
	case m.Number == 0 || sameSite && m.Number < w.note.Number && w.store.Tier().HasRemote():
		w.store.Tier().WithdrawConfirmations()
		return fmt.Errorf("the prefix %q lacks %s, which this box published, and %w: "+
			"check [tiering] and site, or put the objects back", w.Prefix, manifest.Key(w.note.Number), ErrStranded)
	case !sameSite:
		w.store.Tier().WithdrawConfirmations()
		return fmt.Errorf("%w, because the prefix %q holds the data of another broker (cluster id %s): "+
			"to go on from that data, stop this one and run `skerry restore` on an empty data directory; "+
			"to start afresh, set another site",
			ErrFenced, w.Prefix, m.ClusterID)
	}
	w.head = m
	w.Reader.SetManifest(w.Prefix, m) // This box's earlier uploads can still be read.
	if m.Number < w.note.Number {
		w.store.Tier().WithdrawConfirmations()
		return fmt.Errorf("%w: the prefix %q lacks %s, which this box published, and holds an older state of "+
			"the site; "+
			"check [tiering] and site, and if they are right, run `skerry unfence`",
			errTakenOver, w.Prefix, manifest.Key(w.note.Number))
	}
	return fmt.Errorf("%w: another has taken over the prefix %q, by `skerry restore` or with a copy of this disk; "+
		"stop one of the two, and if this one is to go on, run `skerry unfence` on it", errTakenOver, w.Prefix)
}

// damageError is never errTakenOver, because Unfence would replace the bucket's state with a damaged one.
func (w *Writer) damageError(ownPrefix bool) error {
	if !ownPrefix {
		return fmt.Errorf("%w, because another box has taken over the prefix %q, and this one has lost data to "+
			"damage: if this one is to go on, accept the loss first, and then run `skerry unfence`",
			ErrFenced, w.Prefix)
	}
	return fmt.Errorf("%w, and the prefix %q may hold more than it does: stop it, and run `skerry restore` on an "+
		"empty data directory to go on from the bucket, or `skerry fsck --accept` to go on from the disk, "+
		"which deletes from the bucket whatever the disk no longer knows of", ErrDamaged, w.Prefix)
}

// checkNewest makes sure that the manifest with the given number is still the newest.
func (w *Writer) checkNewest(ctx context.Context, now time.Time, number int64) error {
	numbers, err := manifest.List(ctx, w.site, number)
	if err != nil {
		return err
	}
	if slices.Max(append(numbers, 0)) != number {
		return w.handleConflict(ctx, now)
	}
	w.checkedAt = now
	return nil
}

// invalidateHead makes the writer read the newest manifest again. Incremental snapshots are dropped, because they
// assume the old head.
func (w *Writer) invalidateHead() {
	w.owned, w.snapshotDeferred, w.candidates = false, true, candidates{}
	w.store.Tier().ResendAll()
	w.drop(func(c *queued) bool { return !c.snapshot.Complete })
}

// handleConflict finds out who has published an unexpected manifest. It always returns an error.
func (w *Writer) handleConflict(ctx context.Context, now time.Time) error {
	w.invalidateHead()
	if err := w.load(ctx, now); err != nil {
		return err
	}
	return errors.New("the newest manifest was not the one expected, but it is this box's own")
}

// probeKey is the key for a test of conditional writes. It looks like an object's, so the sweep deletes it after a
// crash.
func probeKey(number int64, writer uint32) string {
	return extent.Object{Manifest: number, Writer: writer}.Key()
}

// Newest returns the number of the manifest that a restore would go by.
func Newest(ctx context.Context, options Options) (int64, error) {
	numbers, err := manifest.List(ctx, bucket.Within(options.Bucket, options.Prefix), 1)
	if err != nil {
		return 0, err
	}
	if len(numbers) == 0 {
		return 0, fmt.Errorf("there is nothing to restore under the prefix %q; "+
			"`skerry restore --list` shows the sites in the bucket", options.Prefix)
	}
	return slices.Max(numbers), nil
}

// ClaimDryRun returns the manifest that Claim would publish, and writes nothing.
func ClaimDryRun(ctx context.Context, options Options) (*manifest.Manifest, error) {
	newest, err := Newest(ctx, options)
	if err != nil {
		return nil, err
	}
	head, err := manifest.LoadToRestore(ctx, bucket.Within(options.Bucket, options.Prefix), newest, nil)
	if err != nil {
		return nil, err
	}
	next, err := successor(ctx, options, head, options.Random())
	if err == nil {
		_, err = next.Seal()
	}
	return next, err
}

// Claim takes a prefix from its owner by publishing the next manifest. The new data directory starts at that manifest's
// Boot.
func Claim(ctx context.Context, options Options) (*manifest.Manifest, error) {
	site, id := bucket.Within(options.Bucket, options.Prefix), options.Random()
	var head *manifest.Manifest
	for {
		newest, err := Newest(ctx, options)
		if err != nil {
			return nil, err
		}
		if head != nil && head.Writer() == id && head.Number == newest {
			return head, nil
		}
		known := head
		if head, err = manifest.LoadToRestore(ctx, site, newest, known); err != nil {
			return nil, err
		}
		next, err := successor(ctx, options, head, id)
		if err == nil && known == nil {
			err = bucket.CheckFencing(ctx, site, probeKey(next.Number, id))
		}
		var object []byte
		if err == nil {
			object, err = next.Seal()
		}
		if err == nil {
			err = site.PutIfAbsent(ctx, manifest.Key(next.Number), object)
		}
		if err == nil {
			head = next
		} else if !errors.Is(err, bucket.ErrExists) { // ErrExists means that the old box published first.
			return nil, err
		}
	}
}

func successor(
	ctx context.Context, options Options, head *manifest.Manifest, id uint32,
) (next *manifest.Manifest, err error) {
	if !head.Restorable {
		return nil, fmt.Errorf("the first upload to the prefix %q was not finished, so there is no state to restore",
			options.Prefix)
	}
	next = head.Next(id)
	if next.Boot, err = storage.SuccessorBoot(head.Boot); err != nil {
		return nil, err
	}
	// Segments without a state were begun after the restorable commit. They are dropped, because the new box will reuse
	// their names.
	for _, id := range next.SegmentIDs() {
		if len(next.Segment(id).State) > 0 {
			continue
		}
		if err := discard(next, id, options.Reader.Pages(ctx, options.Prefix)); err != nil {
			return nil, err
		}
	}
	return next, nil
}
