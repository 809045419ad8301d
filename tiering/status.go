package tiering

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"skerry/internal/base/bucket"
	"skerry/internal/health"
	"skerry/tiering/internal/s3"
	"skerry/tiering/internal/writer"
)

// warningInterval is how often a failure that goes on is logged.
const warningInterval = 5 * time.Minute

// maxGaps is how many gaps Status lists, to keep a report short.
const maxGaps = 16

// roundStatus is the outcome of the latest round, which Status reports.
type roundStatus struct {
	site                  string
	manifest              int64
	reaches, failingSince time.Time
	failure               error
}

// Status describes the tier, without I/O. It forecasts when the backlog will be drained from its earlier calls.
func (t *Tier) Status() *health.Tiering {
	gaps := t.Gaps()
	var backlog, ageMillis int64
	if t.writer != nil {
		backlog, ageMillis = t.store.Tier().UploadBacklog()
	}
	t.mu.Lock()
	last, findings := t.last, t.findings
	t.mu.Unlock()
	if !last.reaches.IsZero() {
		ageMillis = min(ageMillis, t.store.Clock().Read().Age(last.reaches.UnixMilli()))
	}
	s := &health.Tiering{
		Bucket: t.client.destination(last.site), ReadOnly: t.mirror != nil,
		UploadIntervalSeconds: t.client.uploadInterval().Seconds(), BandwidthCap: t.client.uplink.Bandwidth(),
		Reaches: last.reaches, UpToDate: backlog == 0 && last.manifest > 0 && last.failure == nil,
		BacklogBytes: backlog, BacklogSeconds: (time.Duration(max(ageMillis, 0)) * time.Millisecond).Seconds(),
		Proof: health.Proof{Problem: findings.problem()},
		Gaps:  gaps[:min(len(gaps), maxGaps)], GapCount: len(gaps), Traffic: t.traffic(),
	}
	if t.downloader != nil {
		s.Download = t.downloader.Status()
	}
	if rules := t.rules.Load(); rules != nil {
		s.Rules = *rules
	}
	if findings.note.ProvenAt != 0 {
		s.Proof.ProvenAt = new(time.UnixMilli(findings.note.ProvenAt))
	}
	if err := t.reader.Failure(); err != nil {
		s.ReadProblem = err.Error()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if last.failure == nil {
		s.SecondsUntilDrained = t.drain.Forecast(time.Now(), backlog)
		return s
	}
	t.drain = health.Drain{}
	s.Problem, s.ProblemSeconds = last.failure.Error(), time.Since(last.failingSince).Seconds()
	s.WrongPrefix = errors.Is(last.failure, writer.ErrStranded)
	damaged := errors.Is(last.failure, writer.ErrDamaged)
	s.Fenced = errors.Is(last.failure, writer.ErrFenced) && !damaged
	s.Permanent = s.Fenced || damaged || s.WrongPrefix || s3.Lasting(last.failure)
	return s
}

func (t *Tier) traffic() health.BucketTraffic {
	var link bucket.Stats
	if t.client.s3 != nil {
		link = t.client.s3.Stats()
	}
	requests, cached := map[string]int64{}, t.reader.CacheStats()
	for op, count := range link.Requests {
		requests[bucket.Op(op).String()] = count
	}
	return health.BucketTraffic{
		Requests: requests, Failures: link.Failures, SentBytes: link.BytesSent, ReceivedBytes: link.BytesReceived,
		CacheHits: cached.Hits, CacheMisses: cached.Misses,
	}
}

// Site returns the name of the site that is uploaded or mirrored. It is empty until a mirror has found its site.
func (t *Tier) Site() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.last.site
}

func (t *Tier) failure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.last.failure
}

// report records and logs the outcome of a round. A round that was cancelled is ignored, because it says nothing about
// the bucket.
func (t *Tier) report(ctx context.Context, now time.Time, manifest int64, reaches time.Time, err error) {
	if ctx.Err() != nil && err != nil {
		return
	}
	t.mu.Lock()
	before := t.last
	t.last.manifest, t.last.reaches, t.last.failure = manifest, reaches, err
	if err == nil {
		t.last.failingSince = time.Time{}
	} else if before.failure == nil {
		t.last.failingSince = now
	}
	if s3.Cause(err) != s3.Cause(before.failure) ||
		errors.Is(err, writer.ErrFenced) && !errors.Is(before.failure, writer.ErrFenced) {
		t.warnings.Reset()
	}
	t.mu.Unlock()
	switch {
	case errors.Is(err, writer.ErrDamaged):
		t.logRateLimited(ctx, now, slog.LevelError, "uploads are stopped after damage to the data directory", err)
	case errors.Is(err, writer.ErrFenced):
		t.logRateLimited(ctx, now, slog.LevelError, "the bucket's prefix is not this box's", err)
	case err != nil && t.mirror != nil:
		t.logRateLimited(ctx, now, slog.LevelWarn, "cannot follow the site in the bucket; it will be tried again", err)
	case err != nil:
		t.logRateLimited(ctx, now, slog.LevelWarn,
			"cannot use the bucket; nothing is lost, and it will be tried again", err)
	case before.failure != nil:
		t.log.Info("the bucket works again", "after", now.Sub(before.failingSince).Round(time.Second))
	}
}

func (t *Tier) logRateLimited(ctx context.Context, now time.Time, level slog.Level, message string, err error) {
	if ctx.Err() != nil {
		return
	}
	if _, due := t.warnings.AllowAt(now); due {
		t.log.Log(ctx, level, message, "error", err)
	}
}
