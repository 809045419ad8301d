package tier

import (
	"context"
	"errors"
	"time"

	"skerry/tiering/internal/writer"
)

// Unfence takes the site back from the box that fenced this one. The next round then uploads what the bucket lacks.
func (t *Tier) Unfence(ctx context.Context, now time.Time, force bool) (writer.Unfenced, error) {
	if t.writer == nil {
		return writer.Unfenced{}, errors.New("a read-only broker uploads nothing, so it cannot be fenced")
	}
	t.turn.Lock()
	defer t.turn.Unlock()
	result, err := t.writer.Unfence(ctx, now, force)
	if err != nil || !result.WasFenced {
		return result, err
	}
	t.log.Warn("took the bucket's prefix back; the box that had it is now fenced", "prefix", t.writer.Prefix)
	t.profile.stored = Profile{}
	t.hurryScrub() // The manifest that it goes on from may name objects that are gone.
	number, reaches := t.writer.Published()
	t.report(ctx, now, number, reaches, nil)
	select {
	case t.unfenced <- struct{}{}:
	default:
	}
	return result, nil
}
