package tiering

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"skerry/internal/base/bucket"
	"skerry/storage"
	"skerry/tiering/internal/writer"
)

const (
	// A step grows and shrinks so as to take about an upload interval, but at least minStepTime.
	minStepBytes = 2 << 20
	minStepTime  = 2 * time.Second
	// minRoundGap lets the segments that many partitions seal together share a round.
	minRoundGap   = 100 * time.Millisecond
	lastRoundTime = 3 * time.Second
)

// openWriter prepares the tier to upload its store.
func (t *Tier) openWriter(site string) error {
	store := t.store
	note, err := writer.ReadNote(store)
	if err != nil {
		return err
	}
	options := t.client.writerOptions(cmp.Or(site, note.Site, store.ClusterID()))
	if t.writer, err = writer.New(store, options); err != nil {
		return err
	}
	t.seen.site, t.recaller = options.Site, t.newRecaller(t.client.uplink)
	t.proof.resume(t.writer.ScrubNote())
	t.seen.manifest, t.seen.reaches = t.writer.Published()
	return nil
}

func (t *Tier) cut(ctx context.Context, now time.Time) error {
	failure := t.failure()
	if errors.Is(failure, writer.ErrFenced) {
		t.writer.Close() // they would wait for ever
	}
	return t.writer.Cut(ctx, now, failure != nil)
}

// step publishes at most one manifest, and has the disk give up what it then may.
func (t *Tier) step(ctx context.Context, now time.Time, maxBytes int64) (more bool, err error) {
	owned := t.writer.Owns()
	more, err = t.writer.Step(ctx, now, maxBytes)
	// An outage does not undo what has been confirmed, but another owner may.
	fenced := errors.Is(err, writer.ErrFenced) || !t.writer.Owns() && errors.Is(t.failure(), writer.ErrFenced)
	t.store.AllowEviction(!fenced && !t.faultsUnknown())
	t.storeProfile(ctx, now)
	if t.writer.Owns() {
		t.forgetDeleted()
	}
	if t.writer.Owns() && !t.faultsUnknown() {
		err = cmp.Or(err, t.shed(ctx, now, err))
	}
	t.mu.Lock()
	t.proof.uploaded = t.writer.Uploaded()
	if t.writer.TakeGap() || owned && !t.writer.Owns() { // The newest manifest may have been lost.
		t.proof.hurried = true
	}
	t.mu.Unlock()
	number, reaches := t.writer.Published()
	t.report(ctx, now, number, reaches, err)
	return more, err
}

// uploads is the background loop's state.
type uploads struct {
	*Tier
	nextCut   time.Time
	rolled    bool
	stepBytes int64
}

func (t *Tier) runUploads(ctx context.Context) {
	u := uploads{Tier: t, stepBytes: 4 * minStepBytes}
	var backoff bucket.Backoff
	for ctx.Err() == nil {
		switch more, err := u.work(ctx); {
		case errors.Is(err, writer.ErrFenced):
			u.rolled = sleep(ctx, max(t.client.uploadInterval(), time.Second), t.unfenced)
		case err != nil:
			waiting, cancel := context.WithTimeout(ctx, max(t.client.uploadInterval(), time.Second))
			_ = backoff.Wait(waiting) // snapshots go on being taken on time
			cancel()
		case !more:
			backoff.Reset()
			sleep(ctx, min(time.Until(u.nextCut), minRoundGap), nil)
			u.rolled = sleep(ctx, time.Until(u.nextCut), t.store.UploadDue())
		}
	}
}

func (u *uploads) work(ctx context.Context) (more bool, err error) {
	u.turn.Lock()
	defer u.turn.Unlock()
	now, interval := time.Now(), u.client.uploadInterval()
	if u.rolled || !now.Before(u.nextCut) {
		// The last tenth of the interval is for the upload itself.
		u.rolled, u.nextCut = false, now.Add(interval*9/10)
		if err := u.cut(ctx, now); err != nil {
			return true, err
		}
	}
	if more, err = u.step(ctx, now, u.stepBytes); err != nil {
		return more, err
	}
	if took, goal := time.Since(now), max(interval, minStepTime); took > goal {
		u.stepBytes = max(u.stepBytes/2, minStepBytes)
	} else if more && took < goal/2 {
		u.stepBytes = min(u.stepBytes*2, writer.MaxStepBytes)
	}
	garbage, err := u.writer.Collect(ctx, now)
	if err != nil {
		// Keys that may not delete must not stop uploads, so this waits for the next round.
		u.complain(ctx, now, slog.LevelWarn, "cannot delete obsolete objects from the bucket; it will be tried again", err)
	}
	if more || garbage && err == nil {
		return true, nil
	}
	if more, err = u.writer.PlanErasure(ctx, now); err != nil {
		const message = "cannot erase deleted records from shared objects; it will be tried again"
		u.complain(ctx, now, slog.LevelWarn, message, err)
	}
	return more, nil
}

func (t *Tier) lastRound() {
	if t.writer == nil || t.failure() != nil || t.store.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastRoundTime)
	defer cancel()
	if err := t.syncAt(ctx, time.Now()); err != nil {
		t.log.Warn("stopping before all is in the bucket; the rest is uploaded after the next start", "error", err)
	}
}

// sleep reports whether it was woken early.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) (woken bool) {
	select {
	case <-wake:
		return true
	case <-ctx.Done():
	case <-time.After(d):
	}
	return false
}

// LastUpload returns a stamp from shortly before a store's last upload, if it has ever had a bucket.
func LastUpload(store *storage.Store) (stamp int64, uploaded bool) {
	note, err := writer.ReadNote(store)
	return note.Reaches, err == nil && note.Number+int64(len(note.Tried)) > 0
}
