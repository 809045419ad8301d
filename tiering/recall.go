package tiering

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/base/uplink"
	"skerry/internal/health"
	"skerry/storage"
	"skerry/tiering/internal/reader"
)

const (
	// replanInterval is how soon a change of the settings or of the free space is noticed.
	replanInterval = 10 * time.Second
	// maxRecallTries of one read outlast minutes of an outage, and then let other logs have their turn.
	maxRecallTries = 16
	// A log whose download has failed for good waits this long, since each try may cost a whole segment.
	recallPenalty = time.Hour
)

// recaller brings back to the disk the records that a restore left in the bucket.
type recaller struct {
	store *storage.Store
	log   *slog.Logger
	// uplink gives the cap. Downloads have a limiter of their own, and so take nothing from uploads.
	uplink, limiter *uplink.Limiter
	backoff         bucket.Backoff
	tries           int
	postponed       map[storage.LogID]time.Time
	// obstacle is why a log was last postponed. It is reported for as long as any is.
	obstacle string

	mu     sync.Mutex
	status health.Download
}

// newRecaller returns the recaller of the tier's store. A nil limiter means no cap.
func (t *Tier) newRecaller(limiter *uplink.Limiter) *recaller {
	return &recaller{
		store: t.store, log: t.log, uplink: limiter, limiter: uplink.New(0), postponed: map[storage.LogID]time.Time{},
	}
}

// Run returns at once on a box that was never restored.
func (r *recaller) Run(ctx context.Context) {
	downloaded := false
	for ctx.Err() == nil {
		plan, err := r.store.PlanRecall()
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
		if r.follow(ctx, plan) {
			downloaded = true
		} else {
			sleep(ctx, replanInterval, nil)
		}
	}
}

// follow reports whether any segment has come.
func (r *recaller) follow(ctx context.Context, plan storage.RecallPlan) (progressed bool) {
	maps.DeleteFunc(r.postponed, func(_ storage.LogID, until time.Time) bool { return time.Now().After(until) })
	if len(r.postponed) == 0 {
		r.obstacle = ""
	}
	done := plan.LocalBytes
	for _, segment := range plan.Segments {
		if time.Now().Before(r.postponed[segment.Log]) {
			continue
		}
		r.tries = 0
		err := segment.Recall(ctx, r)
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

func (r *recaller) postpone(id storage.LogID, err error) {
	r.update(func(s *health.Download) { s.Problem = err.Error() })
	if r.tries < maxRecallTries {
		r.postponed[id], r.obstacle = time.Now().Add(recallPenalty), err.Error()
		r.log.Warn("cannot bring restored records back to the disk; it will be tried again", "error", err)
	}
}

// Downloaded is storage.Pacer's.
func (r *recaller) Downloaded(ctx context.Context, bytes int64) error {
	r.tries = 0
	r.backoff.Reset()
	r.update(func(s *health.Download) { s.DoneBytes, s.Problem = s.DoneBytes+bytes, r.obstacle })
	if bandwidth := r.uplink.Bandwidth(); bandwidth != r.limiter.Bandwidth() {
		r.limiter.SetBandwidth(bandwidth)
	}
	return r.limiter.Wait(ctx, int(bytes))
}

// Failed is storage.Pacer's. It waits through a break of the link, so that a large segment need not start again.
func (r *recaller) Failed(ctx context.Context, err error) error {
	if reader.LostForGood(err) {
		return err
	}
	r.update(func(s *health.Download) { s.Problem = err.Error() })
	if r.tries++; r.tries == maxRecallTries {
		return err
	}
	return r.backoff.Wait(ctx)
}

func (r *recaller) update(change func(*health.Download)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
}

// Status is nil if nothing is left to download.
func (r *recaller) Status() *health.Download {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.status; s.DoneBytes < s.TotalBytes || s.NoRoomBytes > 0 {
		return &s
	}
	return nil
}
