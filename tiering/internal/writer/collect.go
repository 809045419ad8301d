package writer

import (
	"context"
	"maps"
	"slices"
	"time"

	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
)

const (
	sweepInterval = 24 * time.Hour
	maxTerms      = 16
	// maxDeletions bounds one call's requests, so that uploads are not held up.
	maxDeletions = 256
)

// collector tracks when the objects that published manifests have dropped may be deleted. It stores nothing, so a
// restart only begins the grace period again.
type collector struct {
	due     map[string]time.Time // by key
	deleted map[extent.Object]bool

	began, nextSweep time.Time
	// sweptTo is a manifest before which no orphan is left or can still arrive, or 0.
	sweptTo int64
	recount *recount
}

func newCollector(head *manifest.Manifest, present []int64, now time.Time, grace time.Duration) collector {
	c := collector{
		due: map[string]time.Time{}, deleted: map[extent.Object]bool{}, began: now, nextSweep: now.Add(grace),
	}
	c.expect(head, present, now.Add(grace))
	return c
}

func (c *collector) published(last, head *manifest.Manifest, due time.Time) {
	maps.DeleteFunc(c.deleted, func(o extent.Object, _ bool) bool { return !head.IsGarbage(o) })
	c.expect(head, last.Needs(), due)
	if last.Writer() != head.Writer() {
		c.nextSweep = due // The previous writer may have left orphans.
	}
}

func (c *collector) expect(head *manifest.Manifest, manifests []int64, due time.Time) {
	for _, number := range manifests {
		if number > 0 && !slices.Contains(head.Needs(), number) {
			c.due[manifest.Key(number)] = due
		}
	}
	for _, o := range head.Garbage() {
		if _, known := c.due[o.Key()]; !known && !c.deleted[o] {
			c.due[o.Key()] = due
		}
	}
}

// report removes from a draft the garbage that has been deleted. That change alone does not cause a manifest to be
// published.
func (c *collector) report(draft *manifest.Manifest) {
	for o := range c.deleted {
		draft.Collected(o)
	}
	draft.ForgetTerms(c.sweptTo)
}

// Collect deletes what has been garbage for the grace period, and orphans. It
// does nothing unless the newest manifest has been read, and is this box's own.
func (w *Writer) Collect(ctx context.Context, now time.Time) (more bool, err error) {
	// A manifest in flight may have arrived, and would be mistaken for another box's.
	if !w.owned || w.attempt != nil || w.head.Number == 0 {
		return false, nil
	}
	if more, err := w.recountSome(ctx, now); more {
		return true, err
	}
	c := &w.collector
	var keys []string
	for key, due := range c.due {
		if !now.Before(due) {
			keys = append(keys, key)
		}
	}
	sweep := !now.Before(c.nextSweep)
	if len(keys) == 0 && !sweep {
		return false, nil
	}
	if !w.checkedAt.Equal(now) {
		if err := w.checkNewest(ctx, now, w.head.Number); err != nil {
			return true, err
		}
	}
	slices.Sort(keys)
	for _, key := range keys[:min(len(keys), maxDeletions)] {
		if err := w.site.Delete(ctx, key); err != nil {
			return true, err
		}
		delete(c.due, key)
		if o, ok := extent.ParseKey(key); ok {
			c.deleted[o] = true
		}
	}
	if sweep {
		err = w.sweep(ctx, now)
	}
	return len(keys) > maxDeletions, err
}

// sweep deletes orphans, which are the objects of writers that did not get their manifest's number, and aborts
// unfinished uploads. It leaves those with later numbers, which may be a later owner's.
func (w *Writer) sweep(ctx context.Context, now time.Time) error {
	objects, err := w.site.List(ctx, extent.ObjectsFolder, extent.Object{Manifest: w.head.Terms[0].From}.Key())
	if err != nil {
		return err
	}
	for _, object := range objects {
		o, ours := extent.ParseKey(object.Key)
		if winner, known := w.head.WriterOf(o.Manifest); ours && known && winner != o.Writer {
			if err := w.site.Delete(ctx, object.Key); err != nil {
				return err
			}
		}
	}
	uploads, err := w.site.Unfinished(ctx, extent.ObjectsFolder)
	if err != nil {
		return err
	}
	for _, upload := range uploads {
		if o, ours := extent.ParseKey(upload.Key); ours && o.Manifest <= w.head.Number {
			if err := w.site.Abort(ctx, upload); err != nil {
				return err
			}
		}
	}
	c := &w.collector
	// The first sweep is not final: a fenced box may be slow to finish its last object.
	c.nextSweep = now.Add(sweepInterval)
	if now.Sub(c.began) >= sweepInterval || len(w.head.Terms) > maxTerms {
		c.sweptTo = w.head.Number
	}
	return nil
}
