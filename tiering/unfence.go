package tiering

import (
	"context"
	"errors"
	"time"

	"skerry/storage"
	"skerry/tiering/internal/writer"
)

// Unfenced is what taking a site back costs. Both maps count bytes of records by log.
type Unfenced struct {
	// WasFenced is false if the site was this box's all along.
	WasFenced bool
	// Dropped is what only the other box uploaded. The bucket gives it up.
	Dropped map[storage.LogID]int64
	// Missing had left this box's disk, and the other box has deleted it from the bucket.
	Missing map[storage.LogID]int64
}

// ErrWouldDrop comes with an Unfenced that says what would be dropped.
var ErrWouldDrop = writer.ErrWouldDrop

// Unfence takes the site back from the box that fenced this one, and drops that box's records only with force.
// The next round then uploads what the bucket lacks.
func (t *Tier) Unfence(ctx context.Context, force bool) (Unfenced, error) {
	ctx, done, err := t.beginCall(ctx)
	if err != nil {
		return Unfenced{}, err
	}
	defer done()
	result, err := t.unfence(ctx, time.Now(), force)
	return Unfenced(result), err
}

func (t *Tier) unfence(ctx context.Context, now time.Time, force bool) (writer.Unfenced, error) {
	if t.writer == nil {
		return writer.Unfenced{}, errors.New("a read-only broker uploads nothing, so it cannot be fenced")
	}
	t.siteLock.Lock()
	defer t.siteLock.Unlock()
	result, err := t.writer.Unfence(ctx, now, force)
	if err != nil || !result.WasFenced {
		return result, err
	}
	t.log.Warn("took the bucket's prefix back; the box that had it is now fenced", "prefix", t.writer.Prefix)
	t.profile.stored = siteProfile{}
	t.requestScrub() // The manifest that this box continues from may name objects that are gone.
	number, reaches := t.writer.Published()
	t.report(ctx, now, number, reaches, nil)
	select {
	case t.unfenced <- struct{}{}:
	default:
	}
	return result, nil
}
