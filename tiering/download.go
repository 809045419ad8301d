package tiering

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"skerry/internal/base/retry"
	"skerry/internal/base/uplink"
	"skerry/internal/health"
	"skerry/storage"
	"skerry/tiering/internal/reader"
	"skerry/tiering/internal/s3"
)

const (
	// replanInterval is how soon a change of the settings or of the free space is noticed.
	replanInterval = 10 * time.Second
	// maxDownloadTries is how often one read is tried. That outlasts minutes of an outage, and then lets other logs
	// proceed.
	maxDownloadTries = 16
	// postponeTime is how long a log waits after its download has failed for good, since each try may cost a whole
	// segment.
	postponeTime = time.Hour
)

// downloader copies to the disk the records that a restore left in the bucket. It implements storage.Pacer.
type downloader struct {
	store *storage.Store
	log   *slog.Logger
	// uplink gives the bandwidth cap. Downloads have a limiter of their own, so they take nothing from uploads.
	uplink, limiter *uplink.Limiter
	backoff         retry.Backoff
	tries           int
	postponed       map[storage.LogID]time.Time
	// postponeReason is why a log was last postponed. It is reported for as long as any log is postponed.
	postponeReason string

	mu     sync.Mutex
	status health.Download
}

// newDownloader returns the downloader of the tier's store. A nil limiter means no cap.
func (t *Tier) newDownloader(limiter *uplink.Limiter) *downloader {
	return &downloader{
		store: t.store, log: t.log, uplink: limiter, limiter: uplink.New(0), postponed: map[storage.LogID]time.Time{},
		backoff: s3.NewBackoff(),
	}
}

// Run downloads until nothing is left. It returns at once on a box that was never restored.
func (r *downloader) Run(ctx context.Context) {
	downloaded := false
	for ctx.Err() == nil {
		plan, err := r.store.Tier().PlanDownloads()
		r.update(func(s *health.Download) {
			s.DoneBytes, s.TotalBytes, s.NoRoomBytes = plan.LocalBytes, plan.LocalBytes+plan.DueBytes, plan.NoRoomBytes
		})
		if err == nil && downloaded && len(plan.Segments) == 0 {
			r.log.Info("the restored records are back on the disk",
				"bytes", plan.LocalBytes, "no_room_for_bytes", plan.NoRoomBytes)
			downloaded = false
		}
		if err == nil && plan.Finished {
			return
		}
		if r.download(ctx, plan) {
			downloaded = true
		} else {
			_ = retry.Sleep(ctx, replanInterval)
		}
	}
}

// download fetches the segments of a plan, and reports whether any has arrived.
func (r *downloader) download(ctx context.Context, plan storage.DownloadPlan) (progressed bool) {
	maps.DeleteFunc(r.postponed, func(_ storage.LogID, until time.Time) bool { return time.Now().After(until) })
	if len(r.postponed) == 0 {
		r.postponeReason = ""
	}
	done := plan.LocalBytes
	for _, segment := range plan.Segments {
		if time.Now().Before(r.postponed[segment.Log]) {
			continue
		}
		r.tries = 0
		err := segment.Download(ctx, r)
		if ctx.Err() != nil {
			return progressed
		}
		if err == nil {
			done, progressed = done+segment.Bytes, true
		} else if !errors.Is(err, storage.ErrNotDue) {
			r.postpone(segment.Log, err)
		}
		r.update(func(s *health.Download) { s.DoneBytes = done })
	}
	return progressed
}

func (r *downloader) postpone(id storage.LogID, err error) {
	r.update(func(s *health.Download) { s.Problem = err.Error() })
	if r.tries < maxDownloadTries {
		r.postponed[id], r.postponeReason = time.Now().Add(postponeTime), err.Error()
		r.log.Warn("cannot bring restored records back to the disk; it will be tried again", "error", err)
	}
}

// Downloaded counts bytes that have arrived, and waits as long as the bandwidth cap requires.
func (r *downloader) Downloaded(ctx context.Context, bytes int64) error {
	r.tries = 0
	r.backoff.Reset()
	r.update(func(s *health.Download) { s.DoneBytes, s.Problem = s.DoneBytes+bytes, r.postponeReason })
	if bandwidth := r.uplink.Bandwidth(); bandwidth != r.limiter.Bandwidth() {
		r.limiter.SetBandwidth(bandwidth)
	}
	return r.limiter.Wait(ctx, int(bytes))
}

// Failed backs off through a break in the link, so that a large segment need not start again.
func (r *downloader) Failed(ctx context.Context, err error) error {
	if reader.IsDataLoss(err) {
		return err
	}
	r.update(func(s *health.Download) { s.Problem = err.Error() })
	if r.tries++; r.tries == maxDownloadTries {
		return err
	}
	return r.backoff.Wait(ctx)
}

func (r *downloader) update(change func(*health.Download)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
}

// Status is nil if nothing is left to download.
func (r *downloader) Status() *health.Download {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.status; s.DoneBytes < s.TotalBytes || s.NoRoomBytes > 0 {
		return &s
	}
	return nil
}
