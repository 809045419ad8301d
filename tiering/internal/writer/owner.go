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
	// maxTried bounds a note through a loop of crashes. The oldest request cannot still be on its way.
	maxTried = 64
	// noDestination stands in a note from a change of bucket until the new one holds everything.
	noDestination = "none"
)

// ErrFenced means that the prefix is another box's.
var ErrFenced = errors.New("nothing is uploaded")

// ErrStranded means that the prefix is not the one that holds the records that have left the disk.
var ErrStranded = errors.New("its old records are only there")

// errTakenOver is the case of ErrFenced that Unfence ends.
var errTakenOver = fmt.Errorf("%w, because this box is fenced", ErrFenced)

// Note is what a data directory remembers of its prefix. It tells the manifests that
// this directory has published from those of a restored box, or of a copy of its disk.
type Note struct {
	Version int    `json:"version"`
	Site    string `json:"site"`
	// Number and Writer are of a manifest that is ours, and Tried may have published the next.
	Number  int64    `json:"number,omitempty"`
	Writer  uint32   `json:"writer,omitempty"`
	Tried   []uint32 `json:"tried,omitempty"`
	Reaches int64    `json:"reaches,omitempty"`
	// Destination is where the uploads went that the store has had confirmed.
	Destination string `json:"destination,omitempty"`

	Scrub ScrubNote `json:"scrub,omitzero"`
}

// ReadNote returns a store's note, which is empty if it has never used a bucket.
func ReadNote(store *storage.Store) (note Note, err error) {
	if stored := store.UploadNote(); len(stored) > 0 {
		if err = json.Unmarshal(stored, &note); err == nil && note.Version != noteVersion {
			err = fmt.Errorf("its record of the bucket has format %d, and this version of Skerry reads format %d", note.Version, noteVersion)
		}
	}
	return note, err
}

// Write stores the note durably.
func (n Note) Write(ctx context.Context, store *storage.Store) error {
	n.Version = noteVersion
	encoded, _ := json.Marshal(n) // none of its types can fail
	return store.SetUploadNote(ctx, encoded)
}

// NoteOf is the note of a data directory that has published a manifest.
func NoteOf(m *manifest.Manifest) Note {
	return Note{Site: m.Site, Number: m.Number, Writer: m.Writer(), Reaches: m.Reaches}
}

// movedTo returns the note once a manifest is known to be ours.
func (n Note) movedTo(m *manifest.Manifest) Note {
	next := NoteOf(m)
	next.Destination, next.Scrub = n.Destination, n.Scrub
	return next
}

func (n Note) hasTried(writer uint32) bool { return slices.Contains(n.Tried, writer) }

func (n Note) owns(m *manifest.Manifest) bool {
	return m.Number == n.Number && m.Writer() == n.Writer || m.Number == n.Number+1 && n.hasTried(m.Writer())
}

// announce comes before a manifest is sent, so that after a crash it is known as ours.
func (w *Writer) announce(ctx context.Context) error {
	note := w.note
	note.Site, note.Tried = w.Site, append(slices.Clone(note.Tried[max(len(note.Tried)-maxTried, 0):]), w.id)
	if err := note.Write(ctx, w.store); err != nil {
		return err
	}
	w.note = note
	return nil
}

func (w *Writer) accept(m *manifest.Manifest) {
	if w.head, w.owned = m, true; m.Number != w.note.Number {
		w.note = w.note.movedTo(m)
	}
	w.Reader.Show(w.Prefix, m)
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
		err = w.judge(m)
	}
	if err != nil {
		w.Reader.Fail(err)
		return err
	}
	w.accept(m)
	if m.Restorable {
		w.reaches = time.UnixMilli(m.Reaches)
	}
	w.checkedAt, w.collector = now, newCollector(m, numbers, now, w.Grace)
	w.confirm(nil)
	return nil
}

// judge says why this data directory may not go on from a manifest.
func (w *Writer) judge(m *manifest.Manifest) error {
	sameSite := m.ClusterID == w.store.ClusterID()
	ledger := w.store.Ledger()
	switch {
	case ledger.RemoteMayHaveMore && sameSite:
		w.head = m
		w.Reader.Show(w.Prefix, m)
		return fmt.Errorf("%w, because this box has lost data to damage, and the prefix %q may hold more than it does: "+
			"stop it, and run `skerry fsck --accept` to go on from the disk, or `skerry restore` on an empty data directory to go on from the bucket", ErrFenced, w.Prefix)
	case sameSite && w.note.owns(m):
		return nil
	case sameSite && m.Number > 0 && m.Boot < ledger.SalvagedBoot:
		return nil // the note may have been lost, and a restore would have a far higher boot
	case m.Number == 0 && !w.store.HasRemote():
		return nil
	case m.Number == 0 || sameSite && m.Number < w.note.Number && w.store.HasRemote():
		w.store.WithdrawConfirmations()
		return fmt.Errorf("the prefix %q lacks %s, which this box published, and %w: "+
			"check [tiering] and site, or put the objects back", w.Prefix, manifest.Key(w.note.Number), ErrStranded)
	case !sameSite:
		w.store.WithdrawConfirmations()
		return fmt.Errorf("%w, because the prefix %q holds the data of another broker (cluster id %s): "+
			"to go on from that data, stop this one and run `skerry restore` on an empty data directory; to start afresh, set another site",
			ErrFenced, w.Prefix, m.ClusterID)
	}
	w.head = m
	w.Reader.Show(w.Prefix, m) // what we had uploaded is still there
	if m.Number < w.note.Number {
		w.store.WithdrawConfirmations()
		return fmt.Errorf("%w: the prefix %q lacks %s, which this box published, and holds an older state of the site; "+
			"check [tiering] and site, and if they are right, run `skerry unfence`",
			errTakenOver, w.Prefix, manifest.Key(w.note.Number))
	}
	return fmt.Errorf("%w: another has taken over the prefix %q, by `skerry restore` or with a copy of this disk; "+
		"stop one of the two, and if this one is to go on, run `skerry unfence` on it", errTakenOver, w.Prefix)
}

// checkNewest makes sure that no manifest follows the one of that number.
func (w *Writer) checkNewest(ctx context.Context, now time.Time, number int64) error {
	numbers, err := manifest.List(ctx, w.site, number)
	if err != nil {
		return err
	}
	if slices.Max(append(numbers, 0)) != number {
		return w.lost(ctx, now)
	}
	w.checkedAt = now
	return nil
}

// doubtHead has the newest manifest read again. Only a complete snapshot can follow one that may be another.
func (w *Writer) doubtHead() {
	w.owned, w.owesCut, w.wasteful = false, true, wasteful{}
	w.store.ResendAll()
	w.drop(func(c *cut) bool { return !c.snapshot.Complete })
}

// lost finds out who has published a manifest that we did not expect.
func (w *Writer) lost(ctx context.Context, now time.Time) error {
	w.doubtHead()
	if err := w.load(ctx, now); err != nil {
		return err
	}
	return errors.New("the newest manifest was not the one expected, but it is this box's own")
}

// probeKey is named as an object, so that it is swept up if a crash leaves it.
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

// Rehearse returns the manifest that Claim would publish, and writes nothing.
func Rehearse(ctx context.Context, options Options) (*manifest.Manifest, error) {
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

// Claim takes a prefix from whoever has it, for a new data directory in the manifest's Boot.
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
		} else if !errors.Is(err, bucket.ErrExists) { // which means that the old box is alive, and was quicker
			return nil, err
		}
	}
}

func successor(ctx context.Context, options Options, head *manifest.Manifest, id uint32) (next *manifest.Manifest, err error) {
	if !head.Restorable {
		return nil, fmt.Errorf("the first upload to the prefix %q was not finished, so there is no state to restore", options.Prefix)
	}
	next = head.Next(id)
	if next.Boot, err = storage.SuccessorBoot(head.Boot); err != nil {
		return nil, err
	}
	// The new box will make other segments under the names of those that came too late.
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
