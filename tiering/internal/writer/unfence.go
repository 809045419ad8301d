package writer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"skerry/internal/base/bucket"
	"skerry/storage"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/reader"
)

// Unfenced is what taking a prefix back costs. Both maps count bytes of records by log.
type Unfenced struct {
	// WasFenced is false if the prefix was this box's all along.
	WasFenced bool
	// Dropped is what only the other box uploaded. The bucket gives it up.
	Dropped map[storage.LogID]int64
	// Missing had left this box's disk, and the other box has deleted it from the bucket.
	Missing map[storage.LogID]int64
}

// ErrWouldDrop is why a prefix is not taken back unless that is forced.
var ErrWouldDrop = errors.New("the bucket holds records that this box does not")

// Unfence takes the prefix back from another box of the same site, and so fences that one.
// The rounds that follow replace its state with the store's.
func (w *Writer) Unfence(ctx context.Context, now time.Time, force bool) (Unfenced, error) {
	for {
		w.invalidateHead()
		err := w.load(ctx, now)
		if !errors.Is(err, errTakenOver) {
			return Unfenced{}, err
		}
		w.Close()
		result, err := w.takeBack(ctx, w.head, force)
		if errors.Is(err, bucket.ErrExists) {
			continue // The other box published first.
		}
		if err != nil {
			return result, err
		}
		return result, w.load(ctx, now)
	}
}

// takeBack publishes a reconciled manifest. It writes the note last, so after a crash the box is still fenced and can
// try again.
func (w *Writer) takeBack(ctx context.Context, head *manifest.Manifest, force bool) (Unfenced, error) {
	snapshot, err := w.store.Tier().Snapshot(ctx)
	if err != nil {
		return Unfenced{}, err
	}
	defer snapshot.Release()
	w.id = w.Random()
	r := w.newReconciler(ctx, head)
	if err := r.reconcile(ctx, snapshot); err != nil {
		return Unfenced{}, err
	}
	if len(r.Dropped) > 0 && !force {
		return r.Unfenced, ErrWouldDrop
	}
	next := r.next
	if next.Boot, err = storage.SuccessorBoot(max(head.Boot, snapshot.Boot)); err != nil {
		return Unfenced{}, err
	}
	if err := w.publishNewest(ctx, next); err != nil {
		return Unfenced{}, err
	}
	if err := w.store.RaiseEpochs(ctx, next.Boot); err != nil {
		return Unfenced{}, err
	}
	note := w.note.movedTo(next)
	if err := note.Write(ctx, w.store); err != nil {
		return Unfenced{}, err
	}
	w.note = note
	return r.Unfenced, nil
}

// publishNewest fails with bucket.ErrExists if the other box has published that number, or a later one.
func (w *Writer) publishNewest(ctx context.Context, m *manifest.Manifest) error {
	object, err := m.Seal()
	if err != nil {
		return err
	}
	if err := w.site.PutIfAbsent(ctx, manifest.Key(m.Number), object); err != nil {
		return err
	}
	later, err := manifest.List(ctx, w.site, m.Number+1)
	if err == nil && len(later) > 0 {
		return bucket.ErrExists
	}
	return err
}

// loadOwn returns the last manifest that this box published, or nil if that has been deleted.
func (w *Writer) loadOwn(ctx context.Context) (*manifest.Manifest, error) {
	for _, number := range []int64{w.note.Number + 1, w.note.Number} {
		m, err := manifest.Load(ctx, w.site, number, nil)
		if err == nil && w.note.owns(m) {
			return m, nil
		}
		if err != nil && !reader.IsDataLoss(err) {
			return nil, fmt.Errorf("this box's last manifest: %w", err)
		}
	}
	return nil, nil //nolint:nilnil // having none is no error
}
