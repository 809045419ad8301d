package tier

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"skerry/tiering/internal/bucket"
	"skerry/tiering/internal/cache"
	"skerry/tiering/internal/writer"
)

// warningInterval is how often a failure that goes on is logged.
const warningInterval = 5 * time.Minute

// Status describes a Tier. A time that is not known is zero.
type Status struct {
	Site           string
	ReadOnly       bool
	UploadInterval time.Duration
	// Manifest is the number of the latest that was published or followed.
	Manifest int64
	// Reaches is the time up to which the bucket holds everything.
	Reaches time.Time

	// PendingBytes are in no manifest yet.
	PendingBytes int64
	// PendingAge is at least that of the oldest pending record, and 0 if there is none.
	PendingAge time.Duration

	// LastError is why the last round failed, or nil. Fenced means that the prefix is another box's.
	LastError    error
	FailingSince time.Time
	Fenced       bool

	// ProvenAt is when the bucket last passed a scrub or a verification, and Unproven is why it would not now.
	ProvenAt time.Time
	Unproven string
	Gaps     []Gap
	// ReadError is why a recent read from the bucket has failed, other than for a gap.
	ReadError error

	Cache cache.Stats
}

// progress is what the rounds leave for Status.
type progress struct {
	site                  string
	manifest              int64
	reaches, failingSince time.Time
	failure               error
	nextWarning           time.Time
}

// Status does no I/O. For each log's share, see storage.Log.Tiers.
func (t *Tier) Status() Status {
	t.mu.Lock()
	seen, proof := t.seen, t.proof
	t.mu.Unlock()
	s := Status{
		Site: seen.site, ReadOnly: t.mirror != nil, Manifest: seen.manifest, UploadInterval: t.uploadInterval(), Reaches: seen.reaches,
		LastError: seen.failure, FailingSince: seen.failingSince, Fenced: errors.Is(seen.failure, writer.ErrFenced),
		Cache: t.reader.CacheStats(), Unproven: proof.problem(), Gaps: proof.gaps, ReadError: t.reader.Failure(),
	}
	if proof.note.ProvenAt != 0 {
		s.ProvenAt = time.UnixMilli(proof.note.ProvenAt)
	}
	if s.ReadOnly {
		return s
	}
	var age int64
	if s.PendingBytes, age = t.store.UploadBacklog(); !s.Reaches.IsZero() {
		age = min(age, t.store.Clock().Read().Age(s.Reaches.UnixMilli()))
	}
	s.PendingAge = time.Duration(max(age, 0)) * time.Millisecond
	return s
}

// Site is the one that is uploaded or mirrored. A mirror that has yet to find its site has none.
func (t *Tier) Site() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen.site
}

func (t *Tier) failure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen.failure
}

// report notes the outcome of a step. One that was interrupted says nothing of the bucket.
func (t *Tier) report(ctx context.Context, now time.Time, manifest int64, reaches time.Time, err error) {
	if ctx.Err() != nil && err != nil {
		return
	}
	t.mu.Lock()
	before := t.seen
	t.seen.manifest, t.seen.reaches, t.seen.failure = manifest, reaches, err
	if err == nil {
		t.seen.failingSince = time.Time{}
	} else if before.failure == nil {
		t.seen.failingSince = now
	}
	if bucket.Cause(err) != bucket.Cause(before.failure) || errors.Is(err, writer.ErrFenced) && !errors.Is(before.failure, writer.ErrFenced) {
		t.seen.nextWarning = now
	}
	t.mu.Unlock()
	switch {
	case errors.Is(err, writer.ErrFenced):
		t.complain(ctx, now, slog.LevelError, "the bucket's prefix is not this box's", err)
	case err != nil && t.mirror != nil:
		t.complain(ctx, now, slog.LevelWarn, "cannot follow the site in the bucket; it will be tried again", err)
	case err != nil:
		t.complain(ctx, now, slog.LevelWarn, "cannot use the bucket; nothing is lost, and it will be tried again", err)
	case before.failure != nil:
		t.log.Info("the bucket works again", "after", now.Sub(before.failingSince).Round(time.Second))
	}
}

func (t *Tier) complain(ctx context.Context, now time.Time, level slog.Level, message string, err error) {
	t.mu.Lock()
	due := ctx.Err() == nil && !now.Before(t.seen.nextWarning)
	if due {
		t.seen.nextWarning = now.Add(warningInterval)
	}
	t.mu.Unlock()
	if due {
		t.log.Log(ctx, level, message, "error", err)
	}
}
