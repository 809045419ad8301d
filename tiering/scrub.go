package tiering

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"skerry/internal/base/retry"
	"skerry/internal/base/uplink"
	"skerry/storage"
	"skerry/tiering/internal/audit"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/writer"
)

const (
	// A scrub is due after scrubIntervals upload intervals, but not before the budget has covered the last scrub's
	// cost.
	scrubIntervals = 72
	// The budget grows by intervalBudget bytes in each upload interval, and by one byte for each uploadsPerByte
	// uploaded.
	intervalBudget = 16 << 10
	uploadsPerByte = 100
	// maxRecheckPause is the longest time between two checks of the ranges that readers failed to read.
	maxRecheckPause = 10 * time.Second
	// maxSuspects is how many damaged ranges are remembered across a restart. A listing finds the other faults again.
	maxSuspects = 32
)

// findings is what scrubs and verifications have found out about the bucket. Tier.mu guards it.
type findings struct {
	note   writer.ScrubNote
	faults []audit.Fault
	gaps   []logGap
	// manifestProblem is why the newest manifest is unusable.
	manifestProblem string
	// unknown means that the bucket has faults that are not listed here, as after a restart until the first scrub.
	unknown bool
	// requested makes the next scrub due at once, and repairFailed does the same for the next repair.
	requested, repairFailed bool
	// uploaded is the writer's count of bytes, now and at the last scrub.
	uploaded, uploadedBefore int64
}

func (p *findings) resume(note writer.ScrubNote) {
	p.note, p.unknown, p.requested = note, note.Problem != "", note.Problem != ""
}

func (p *findings) problem() string {
	switch {
	case p.manifestProblem != "":
		return p.manifestProblem
	case len(p.faults) == audit.MaxFaults:
		return fmt.Sprintf("%s, and there are more faults than the %d that are tracked", p.faults[0], audit.MaxFaults)
	case len(p.gaps) > 1:
		return fmt.Sprintf("%s, and %d ranges of offsets are affected", p.gaps[0].Reason, len(p.gaps))
	case len(p.gaps) == 1:
		return p.gaps[0].Reason
	case p.unknown:
		return p.note.Problem
	}
	return ""
}

func (p *findings) due(now time.Time, interval time.Duration) bool {
	since := now.Sub(time.UnixMilli(p.note.RanAt))
	intervals := int64(since / interval)
	paid := intervals >= (p.note.Cost-(p.uploaded-p.uploadedBefore)/uploadsPerByte)/intervalBudget
	return p.requested || since < 0 || intervals >= scrubIntervals && paid
}

func (t *Tier) faultsUnknown() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.findings.unknown || len(t.findings.faults) == audit.MaxFaults
}

// requestScrub makes a scrub due at once. A new fault calls for one, since a lost shared object also holds records of
// other logs.
func (t *Tier) requestScrub() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.findings.requested = true
}

func (t *Tier) runScrub(ctx context.Context) {
	for ctx.Err() == nil {
		pause := min(t.client.uploadInterval(), maxRecheckPause)
		readFailed := retry.SleepOrWake(ctx, pause, t.reader.ReadFailed())
		err := t.scrubIfDue(ctx, time.Now())
		if err != nil {
			t.logRateLimited(ctx, time.Now(), slog.LevelWarn, "cannot check the bucket; it will be tried again", err)
			pause = t.client.uploadInterval()
		}
		if readFailed || err != nil {
			_ = retry.Sleep(ctx, pause)
		}
	}
}

// scrubIfDue rechecks failed reads, checks the whole prefix if the budget allows, and repairs what it can.
func (t *Tier) scrubIfDue(ctx context.Context, now time.Time) error {
	if err := t.recheckFailedReads(ctx); err != nil {
		return err
	}
	t.mu.Lock()
	due := t.last.manifest > 0 && t.findings.due(now, t.client.uploadInterval())
	due = due && (t.writer != nil || t.findings.requested) && !errors.Is(t.last.failure, writer.ErrFenced)
	working := t.last.failure == nil
	due = due || working && t.findings.manifestProblem != "" &&
		now.Sub(time.UnixMilli(t.findings.note.RanAt)) >= t.client.uploadInterval()
	repair := working && t.findings.repairFailed
	t.mu.Unlock()
	switch {
	case due:
		return t.scrub(ctx, now)
	case repair:
		return cmp.Or(t.repair(ctx, now, t.newAuditor()), t.saveFindings(ctx, func(*findings) {}))
	}
	return nil
}

// recheckFailedReads audits the ranges that readers could not read. It also clears a fault whose object has been put
// back.
func (t *Tier) recheckFailedReads(ctx context.Context) error {
	var suspects []audit.Fault
	for _, d := range t.reader.TakeFailedReads() {
		f := audit.Fault{StreamRange: d.StreamRange}
		if d.Damaged {
			f.Cause = audit.Damaged
		}
		suspects = append(suspects, f)
	}
	m, before := t.reader.Manifest(), t.faults()
	if len(suspects) == 0 || m == nil {
		return nil
	}
	covered := slices.DeleteFunc(slices.Clone(before), func(f audit.Fault) bool {
		return !slices.ContainsFunc(suspects, func(s audit.Fault) bool {
			return s.Segment == f.Segment && s.Stream == f.Stream && s.Overlaps(f.From, f.To)
		})
	})
	found, err := t.newAuditor().Confirm(ctx, m, slices.Concat(covered, suspects))
	if err != nil || slices.Equal(found, covered) {
		return err
	}
	t.recordFaults(covered, found)
	if slices.ContainsFunc(found, func(f audit.Fault) bool { return !slices.Contains(before, f) }) {
		t.requestScrub()
	}
	return t.saveFindings(ctx, func(*findings) {})
}

func (t *Tier) scrub(ctx context.Context, now time.Time) error {
	a := t.newAuditor()
	_, err := t.checkPrefix(ctx, now, a, func(ctx context.Context, m *manifest.Manifest) ([]audit.Fault, error) {
		t.mu.Lock()
		earlier := slices.Clone(t.findings.faults)
		for _, r := range t.findings.note.Suspects {
			earlier = append(earlier, audit.Fault{StreamRange: r, Cause: audit.Damaged})
		}
		t.mu.Unlock()
		return a.Scrub(ctx, m, earlier)
	})
	// A scrub that an outage cut short is charged to the budget too, unless it had hardly begun.
	if err != nil && a.Cost() < scrubIntervals*intervalBudget {
		return err
	}
	return cmp.Or(err, t.saveFindings(ctx, func(p *findings) {
		p.note.RanAt, p.note.Cost, p.uploadedBefore = now.UnixMilli(), a.Cost(), p.uploaded
	}))
}

// verify reads every byte that the newest manifest names. It returns the gaps that are left after repairs from the
// disk. A problem that concerns no single log is a gap without a log.
func (t *Tier) verify(ctx context.Context, now time.Time, progress func(done, total int64)) ([]logGap, error) {
	if !t.verifying.TryLock() {
		return nil, errors.New("the bucket is being verified already")
	}
	defer t.verifying.Unlock()
	if t.published() == 0 {
		if err := t.syncAt(ctx, now); err != nil {
			return nil, err
		}
	}
	a := t.newAuditor()
	gaps, err := t.checkPrefix(ctx, now, a, func(ctx context.Context, m *manifest.Manifest) ([]audit.Fault, error) {
		return a.Verify(ctx, m, progress)
	})
	if err != nil {
		return nil, err
	}
	return gaps, t.saveFindings(ctx, func(*findings) {})
}

func (t *Tier) published() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.last.manifest
}

type checkFunc func(context.Context, *manifest.Manifest) ([]audit.Fault, error)

// checkPrefix runs a check of the whole prefix, and repairs what the check finds. An error leaves the findings as they
// were.
func (t *Tier) checkPrefix(ctx context.Context, now time.Time, a *audit.Auditor, check checkFunc) ([]logGap, error) {
	if failure := t.failure(); errors.Is(failure, writer.ErrFenced) {
		return nil, failure
	}
	ctx = uplink.WithPriority(ctx, uplink.Bulk)
	known := t.faults()
	var found []audit.Fault
	m, err := t.newestManifest(ctx, now, a)
	if err == nil {
		found, err = check(ctx, m)
	}
	if errors.As(err, new(audit.ManifestError)) {
		t.log.Error("the bucket's newest manifest cannot be read, so a restore would fail", "error", err)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.findings.manifestProblem, t.findings.requested = err.Error(), false
		return []logGap{{Reason: err.Error()}}, nil
	}
	if err != nil {
		return nil, err
	}
	t.recordFaults(known, found)
	t.mu.Lock()
	t.findings.manifestProblem, t.findings.unknown, t.findings.requested = "", false, false
	t.mu.Unlock()
	if err := t.repair(ctx, now, a); err != nil {
		t.logRateLimited(ctx, now, slog.LevelWarn, "cannot repair the bucket; it will be tried again", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(found) == audit.MaxFaults {
		t.findings.requested = len(t.findings.faults) < len(found)
		t.findings.unknown, t.findings.note.Problem = true, "the bucket has more faults than one check can list"
		return append(slices.Clone(t.findings.gaps), logGap{Reason: t.findings.note.Problem}), nil
	}
	if len(t.findings.faults) == 0 {
		t.findings.note.ProvenAt = now.UnixMilli()
	}
	return t.findings.gaps, nil
}

// newestManifest reads the newest manifest and its parents from the bucket. If they are lost, the writer publishes a
// replacement from memory.
func (t *Tier) newestManifest(ctx context.Context, now time.Time, a *audit.Auditor) (*manifest.Manifest, error) {
	m, err := a.LoadNewest(ctx, t.published())
	if t.writer == nil {
		return m, err
	}
	if errors.As(err, new(audit.ManifestError)) {
		if t.withSiteLock(func() error { return t.writer.Republish(ctx) }) != nil || t.syncAt(ctx, now) != nil {
			return nil, err
		}
		t.log.Warn("a manifest in the bucket was of no use, and has been replaced; nothing is lost", "error", err)
		m, err = a.LoadNewest(ctx, t.published())
	}
	if err != nil {
		return nil, err
	}
	// Another box's manifest proves nothing of this one's records.
	return m, t.withSiteLock(func() error {
		if t.writer.Owns() && m.Number == t.writer.Head().Number && m.Writer() == t.writer.Head().Writer() {
			return nil
		}
		return t.writer.CheckOwner(ctx, now)
	})
}

func (t *Tier) withSiteLock(use func() error) error {
	t.siteLock.Lock()
	defer t.siteLock.Unlock()
	return use()
}

// saveFindings amends the findings, and stores the part that must survive a restart.
func (t *Tier) saveFindings(ctx context.Context, amend func(*findings)) error {
	t.siteLock.Lock()
	defer t.siteLock.Unlock()
	t.mu.Lock()
	p := &t.findings
	amend(p)
	p.note.Problem = p.problem()
	if !p.unknown {
		p.note.Suspects = suspectsOf(p.faults)
	}
	note := p.note
	t.mu.Unlock()
	if t.writer == nil {
		return nil
	}
	return t.writer.SetScrubNote(ctx, note)
}

func suspectsOf(faults []audit.Fault) (suspects []storage.StreamRange) {
	for _, f := range faults {
		if f.Cause == audit.Damaged && len(suspects) < maxSuspects {
			suspects = append(suspects, f.StreamRange)
		}
	}
	return suspects
}
