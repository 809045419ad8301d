package tiering

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"skerry/internal/base/retry"
	"skerry/storage"
	"skerry/tiering/internal/s3"
	"skerry/tiering/internal/writer"
)

const (
	// The bytes that one manifest adds are adjusted so that uploading them takes about an upload interval, but at least
	// minManifestTime.
	minManifestBytes = 2 << 20
	minManifestTime  = 2 * time.Second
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
	t.last.site, t.downloader = options.Site, t.newDownloader(t.client.uplink)
	t.findings.resume(t.writer.ScrubNote())
	t.last.manifest, t.last.reaches = t.writer.Published()
	return nil
}

func (t *Tier) takeSnapshot(ctx context.Context, now time.Time) error {
	failure := t.failure()
	if errors.Is(failure, writer.ErrFenced) {
		t.writer.Close() // A fenced box would hold its snapshots for ever.
	}
	return t.writer.TakeSnapshot(ctx, now, failure != nil)
}

// publishNext publishes at most one manifest, and then evicts the local copies that the bucket has made unnecessary.
func (t *Tier) publishNext(ctx context.Context, now time.Time, maxBytes int64) (more bool, err error) {
	owned := t.writer.Owns()
	more, err = t.writer.PublishNext(ctx, now, maxBytes)
	// Eviction goes on through an outage, because the confirmed uploads are still in the bucket. It stops when the box
	// is fenced, because the new owner may delete them.
	fenced := errors.Is(err, writer.ErrFenced) || !t.writer.Owns() && errors.Is(t.failure(), writer.ErrFenced)
	t.store.Tier().AllowEviction(!fenced && !t.faultsUnknown())
	t.storeProfile(ctx, now)
	if t.writer.Owns() {
		t.forgetDeleted()
	}
	if t.writer.Owns() && !t.faultsUnknown() {
		err = cmp.Or(err, t.evict(ctx, now, err))
	}
	t.mu.Lock()
	t.findings.uploaded = t.writer.Uploaded()
	if t.writer.TakeGap() || owned && !t.writer.Owns() { // The newest manifest may have been lost.
		t.findings.requested = true
	}
	t.mu.Unlock()
	number, reaches := t.writer.Published()
	t.report(ctx, now, number, reaches, err)
	return more, err
}

// uploadLoop is the state of the goroutine that uploads.
type uploadLoop struct {
	*Tier
	nextSnapshot  time.Time
	rolled        bool
	manifestBytes int64
}

func (t *Tier) runUploads(ctx context.Context) {
	u := uploadLoop{Tier: t, manifestBytes: 4 * minManifestBytes}
	backoff := s3.NewBackoff()
	for ctx.Err() == nil {
		switch more, err := u.work(ctx); {
		case errors.Is(err, writer.ErrFenced):
			u.rolled = retry.SleepOrWake(ctx, max(t.client.uploadInterval(), time.Second), t.unfenced)
		case err != nil:
			waiting, cancel := context.WithTimeout(ctx, max(t.client.uploadInterval(), time.Second))
			_ = backoff.Wait(waiting) // The timeout keeps snapshots on schedule during an outage.
			cancel()
		case !more:
			backoff.Reset()
			_ = retry.Sleep(ctx, min(time.Until(u.nextSnapshot), minRoundGap))
			u.rolled = retry.SleepOrWake(ctx, time.Until(u.nextSnapshot), t.store.Tier().UploadDue())
		}
	}
}

func (u *uploadLoop) work(ctx context.Context) (more bool, err error) {
	u.siteLock.Lock()
	defer u.siteLock.Unlock()
	now, interval := time.Now(), u.client.uploadInterval()
	if u.rolled || !now.Before(u.nextSnapshot) {
		// The last tenth of the interval is for the upload itself.
		u.rolled, u.nextSnapshot = false, now.Add(interval*9/10)
		if err := u.takeSnapshot(ctx, now); err != nil {
			return true, err
		}
	}
	if more, err = u.publishNext(ctx, now, u.manifestBytes); err != nil {
		return more, err
	}
	if took, goal := time.Since(now), max(interval, minManifestTime); took > goal {
		u.manifestBytes = max(u.manifestBytes/2, minManifestBytes)
	} else if more && took < goal/2 {
		u.manifestBytes = min(u.manifestBytes*2, writer.MaxManifestBytes)
	}
	garbage, err := u.writer.Collect(ctx, now)
	if err != nil {
		// Credentials that may not delete must not stop uploads, so the deletion waits for the next round.
		u.logRateLimited(ctx, now, slog.LevelWarn,
			"cannot delete obsolete objects from the bucket; it will be tried again", err)
	}
	if more || garbage && err == nil {
		return true, nil
	}
	if more, err = u.writer.PlanErasure(ctx, now); err != nil {
		const message = "cannot erase deleted records from shared objects; it will be tried again"
		u.logRateLimited(ctx, now, slog.LevelWarn, message, err)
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

// LastUpload returns a timestamp from shortly before a store's last upload, if the store has ever had a bucket.
func LastUpload(store *storage.Store) (stamp int64, uploaded bool) {
	note, err := writer.ReadNote(store)
	return note.Reaches, err == nil && note.Number+int64(len(note.Tried)) > 0
}
