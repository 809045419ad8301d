package tiering

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"skerry/internal/base/uplink"
	"skerry/storage"
	"skerry/tiering/internal/audit"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/writer"
)

const (
	// A scrub comes after scrubIntervals upload intervals, and later if the last one has yet to be paid for.
	scrubIntervals = 72
	// Each upload interval earns intervalBudget bytes, and each uploadsPerByte that are uploaded earn one.
	intervalBudget = 16 << 10
	uploadsPerByte = 100
	// maxDoubtPause is the longest between two looks at what readers have failed to read.
	maxDoubtPause = 10 * time.Second
	// maxSuspects damaged ranges are remembered across a restart. A listing finds the other faults again.
	maxSuspects = 32
)

// proof is what the scrub knows, under the tier's lock.
type proof struct {
	note   writer.ScrubNote
	faults []audit.Fault
	gaps   []logGap
	// trouble is why the newest manifest is of no use.
	trouble string
	// unknown means that the last run knew of faults, and that this one has not looked yet.
	unknown bool
	// hurried has the next scrub come at once, and repairFailed the next repair.
	hurried, repairFailed bool
	// uploaded is the writer's count of bytes, now and at the last scrub.
	uploaded, uploadedBefore int64
}

func (p *proof) resume(note writer.ScrubNote) {
	p.note, p.unknown, p.hurried = note, note.Problem != "", note.Problem != ""
}

func (p *proof) problem() string {
	switch {
	case p.trouble != "":
		return p.trouble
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

func (p *proof) due(now time.Time, interval time.Duration) bool {
	since := now.Sub(time.UnixMilli(p.note.RanAt))
	intervals := int64(since / interval)
	paid := intervals >= (p.note.Cost-(p.uploaded-p.uploadedBefore)/uploadsPerByte)/intervalBudget
	return p.hurried || since < 0 || intervals >= scrubIntervals && paid
}

func (t *Tier) faultsUnknown() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.proof.unknown || len(t.proof.faults) == audit.MaxFaults
}

// hurryScrub follows a new fault, since a shared object that is lost takes records of other logs with it.
func (t *Tier) hurryScrub() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.proof.hurried = true
}

func (t *Tier) runScrub(ctx context.Context) {
	for ctx.Err() == nil {
		pause := min(t.client.uploadInterval(), maxDoubtPause)
		doubted := sleep(ctx, pause, t.reader.Doubted())
		err := t.scrubIfDue(ctx, time.Now())
		if err != nil {
			t.complain(ctx, time.Now(), slog.LevelWarn, "cannot check the bucket; it will be tried again", err)
			pause = t.client.uploadInterval()
		}
		if doubted || err != nil {
			sleep(ctx, pause, nil)
		}
	}
}

// scrubIfDue does what is due as of now: it looks into failed reads, checks the
// whole prefix if its budget allows, and repairs what it can.
func (t *Tier) scrubIfDue(ctx context.Context, now time.Time) error {
	if err := t.settleDoubts(ctx); err != nil {
		return err
	}
	t.mu.Lock()
	due := t.seen.manifest > 0 && t.proof.due(now, t.client.uploadInterval())
	due = due && (t.writer != nil || t.proof.hurried) && !errors.Is(t.seen.failure, writer.ErrFenced)
	working := t.seen.failure == nil
	due = due || working && t.proof.trouble != "" && now.Sub(time.UnixMilli(t.proof.note.RanAt)) >= t.client.uploadInterval()
	repair := working && t.proof.repairFailed
	t.mu.Unlock()
	switch {
	case due:
		return t.scrub(ctx, now)
	case repair:
		return cmp.Or(t.repair(ctx, now, t.newAuditor()), t.saveProof(ctx, func(*proof) {}))
	}
	return nil
}

// settleDoubts looks at the ranges that readers could not read. An object may also have been put back.
func (t *Tier) settleDoubts(ctx context.Context) error {
	var suspects []audit.Fault
	for _, d := range t.reader.Doubts() {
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
	t.record(covered, found)
	if slices.ContainsFunc(found, func(f audit.Fault) bool { return !slices.Contains(before, f) }) {
		t.hurryScrub()
	}
	return t.saveProof(ctx, func(*proof) {})
}

func (t *Tier) scrub(ctx context.Context, now time.Time) error {
	a := t.newAuditor()
	_, err := t.prove(ctx, now, a, func(ctx context.Context, m *manifest.Manifest) ([]audit.Fault, error) {
		t.mu.Lock()
		earlier := slices.Clone(t.proof.faults)
		for _, r := range t.proof.note.Suspects {
			earlier = append(earlier, audit.Fault{StreamRange: r, Cause: audit.Damaged})
		}
		t.mu.Unlock()
		return a.Scrub(ctx, m, earlier)
	})
	// One that an outage has ended is paid for too, unless it had hardly begun.
	if err != nil && a.Cost() < scrubIntervals*intervalBudget {
		return err
	}
	return cmp.Or(err, t.saveProof(ctx, func(p *proof) {
		p.note.RanAt, p.note.Cost, p.uploadedBefore = now.UnixMilli(), a.Cost(), p.uploaded
	}))
}

// verify reads every byte that the newest manifest names. It returns the gaps that are
// left once the disk has made up for what it can, and any trouble that is with no one log.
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
	gaps, err := t.prove(ctx, now, a, func(ctx context.Context, m *manifest.Manifest) ([]audit.Fault, error) {
		return a.Verify(ctx, m, progress)
	})
	if err != nil {
		return nil, err
	}
	return gaps, t.saveProof(ctx, func(*proof) {})
}

func (t *Tier) published() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen.manifest
}

type checkFunc func(context.Context, *manifest.Manifest) ([]audit.Fault, error)

// prove runs a check of the whole prefix, and acts on what it finds. An error leaves the proof as it was.
func (t *Tier) prove(ctx context.Context, now time.Time, a *audit.Auditor, check checkFunc) ([]logGap, error) {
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
		t.proof.trouble, t.proof.hurried = err.Error(), false
		return []logGap{{Reason: err.Error()}}, nil
	}
	if err != nil {
		return nil, err
	}
	t.record(known, found)
	t.mu.Lock()
	t.proof.trouble, t.proof.unknown, t.proof.hurried = "", false, false
	t.mu.Unlock()
	if err := t.repair(ctx, now, a); err != nil {
		t.complain(ctx, now, slog.LevelWarn, "cannot repair the bucket; it will be tried again", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(found) == audit.MaxFaults {
		t.proof.hurried = len(t.proof.faults) < len(found)
		t.proof.unknown, t.proof.note.Problem = true, "the bucket has more faults than one check can list"
		return append(slices.Clone(t.proof.gaps), logGap{Reason: t.proof.note.Problem}), nil
	}
	if len(t.proof.faults) == 0 {
		t.proof.note.ProvenAt = now.UnixMilli()
	}
	return t.proof.gaps, nil
}

// newestManifest reads all of it from the bucket. If that fails for good, the writer replaces it from memory.
func (t *Tier) newestManifest(ctx context.Context, now time.Time, a *audit.Auditor) (*manifest.Manifest, error) {
	m, err := a.Whole(ctx, t.published())
	if t.writer == nil {
		return m, err
	}
	if errors.As(err, new(audit.ManifestError)) {
		if t.inTurn(func() error { return t.writer.Republish(ctx) }) != nil || t.syncAt(ctx, now) != nil {
			return nil, err
		}
		t.log.Warn("a manifest in the bucket was of no use, and has been replaced; nothing is lost", "error", err)
		m, err = a.Whole(ctx, t.published())
	}
	if err != nil {
		return nil, err
	}
	// Another box's manifest proves nothing of this one's records.
	return m, t.inTurn(func() error {
		if t.writer.Owns() && m.Number == t.writer.Head().Number && m.Writer() == t.writer.Head().Writer() {
			return nil
		}
		return t.writer.CheckOwner(ctx, now)
	})
}

func (t *Tier) inTurn(use func() error) error {
	t.turn.Lock()
	defer t.turn.Unlock()
	return use()
}

// saveProof amends the proof, and stores what a restart must not forget of it.
func (t *Tier) saveProof(ctx context.Context, amend func(*proof)) error {
	t.turn.Lock()
	defer t.turn.Unlock()
	t.mu.Lock()
	p := &t.proof
	amend(p)
	if p.note.Problem = p.problem(); !p.unknown {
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
