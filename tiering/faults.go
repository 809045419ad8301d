package tiering

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"skerry/internal/base/bucket"
	"skerry/storage"
	"skerry/tiering/internal/audit"
	"skerry/tiering/internal/manifest"
	"skerry/tiering/internal/writer"
)

// logGap is a range of a log's offsets that the bucket has lost.
type logGap struct {
	Log storage.LogID
	storage.OffsetRange
	Reason string
	// OnDisk means that the disk still has all of these offsets.
	OnDisk bool
}

func (t *Tier) newAuditor() *audit.Auditor {
	return audit.New(bucket.Within(t.client.bucket, t.client.settings.PrefixFor(t.Site())), t.store, t.reader)
}

func (t *Tier) faults() []audit.Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.findings.faults
}

// replaceFaults records the outcome of a check: the known faults that it covered give way to the faults that it found.
// The caller holds siteLock.
func (t *Tier) replaceFaults(covered, found []audit.Fault) {
	gone := map[audit.Fault]bool{}
	for _, f := range covered {
		gone[f] = true
	}
	before := t.faults()
	faults := audit.Merge(slices.DeleteFunc(slices.Clone(before), func(f audit.Fault) bool { return gone[f] }), found)
	if len(before) == 0 && len(faults) == 0 {
		return
	}
	var holes []storage.StreamRange
	for _, f := range faults {
		if f.Hole {
			holes = append(holes, f.StreamRange)
		}
	}
	t.reader.SetHoles(holes)
	if t.writer != nil {
		t.writer.SetFaults(faults)
	}
	gaps := t.gapsOf(faults)
	t.mu.Lock()
	known := t.findings.gaps
	t.findings.faults, t.findings.gaps = faults, gaps
	t.mu.Unlock()
	t.logGaps(known, gaps)
}

func (t *Tier) logGaps(before, after []logGap) {
	switch {
	case len(after) == 0:
		t.log.Info("the bucket no longer lacks anything that it was found to have lost")
	case !slices.Equal(before, after):
		t.log.Error("the bucket has lost records; what the disk has of them is uploaded again", "ranges", len(after),
			"log", fmt.Sprintf("%x", int64(after[0].Log)), "offsets", after[0].String(), "why", after[0].Reason)
	}
}

// gapsOf converts faults to gaps, and merges those with adjacent offsets.
func (t *Tier) gapsOf(faults []audit.Fault) (gaps []logGap) {
	for _, f := range slices.SortedFunc(slices.Values(faults), audit.ByOffset) {
		local, _ := t.store.Tier().LocalFrom(f.Segment)
		gap := logGap{Log: f.Segment.Log, OffsetRange: f.Offsets, Reason: f.String(), OnDisk: f.From >= local[f.Stream]}
		if n := len(gaps); n > 0 {
			if last := &gaps[n-1]; last.Log == gap.Log && last.OnDisk == gap.OnDisk && gap.First <= last.Last+1 {
				last.Last = max(last.Last, gap.Last)
				continue
			}
		}
		gaps = append(gaps, gap)
	}
	return gaps
}

func (t *Tier) recordFaults(covered, found []audit.Fault) {
	t.siteLock.Lock()
	defer t.siteLock.Unlock()
	t.replaceFaults(covered, found)
}

// forgetDeleted drops the faults of segments that have left the manifest. The caller holds siteLock.
func (t *Tier) forgetDeleted() {
	deleted := slices.DeleteFunc(slices.Clone(t.faults()), func(f audit.Fault) bool {
		_, inLog := t.store.Tier().LocalFrom(f.Segment)
		return inLog || len(t.writer.Head().Segment(f.Segment).State) > 0
	})
	if len(deleted) > 0 {
		t.replaceFaults(deleted, nil)
	}
}

// recheck looks again at the known faults.
func (t *Tier) recheck(ctx context.Context, a *audit.Auditor) error {
	known, m := t.faults(), t.reader.Manifest()
	if m == nil || len(known) == 0 {
		return nil
	}
	found, err := a.Confirm(ctx, m, known)
	if err == nil {
		t.recordFaults(known, found)
	}
	return err
}

// repair uploads again the lost ranges that the disk still has, and rebuilds lost indexes whose records are intact.
func (t *Tier) repair(ctx context.Context, now time.Time, a *audit.Auditor) (err error) {
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.findings.repairFailed = err != nil
	}()
	if t.writer == nil || len(t.faults()) == 0 {
		return nil
	}
	if err := t.uploadAgain(ctx, now, a); err != nil {
		return err
	}
	faults := t.faults()
	lostRecords := map[storage.SegmentID]bool{}
	for _, f := range faults {
		lostRecords[f.Segment] = lostRecords[f.Segment] || f.Stream != storage.IndexStream
	}
	for _, id := range t.beyondRepair(faults) {
		if !lostRecords[id] {
			if _, err := t.rebuildSegment(ctx, now, id, false); err != nil {
				return err
			}
		}
	}
	return nil
}

// uploadAgain takes several rounds, since a lost page hides the faults beneath it until it has been replaced.
func (t *Tier) uploadAgain(ctx context.Context, now time.Time, a *audit.Auditor) error {
	const maxRounds = 4 // The next scrub finds any deeper faults.
	for range maxRounds {
		before := map[audit.Fault]bool{}
		for _, f := range t.faults() {
			before[f] = true
		}
		if err := t.syncAt(ctx, now); err != nil {
			return err
		}
		if err := t.recheck(ctx, a); err != nil {
			return err
		}
		if !slices.ContainsFunc(t.faults(), func(f audit.Fault) bool { return !before[f] }) {
			break
		}
	}
	return nil
}

// beyondRepair returns the segments with a fault in what has left the disk.
func (t *Tier) beyondRepair(faults []audit.Fault) (ids []storage.SegmentID) {
	for _, f := range faults {
		if local, _ := t.store.Tier().LocalFrom(f.Segment); f.From < local[f.Stream] {
			ids = append(ids, f.Segment)
		}
	}
	return slices.Compact(ids)
}

// rebuildSegment rewrites a segment without what the bucket has lost, and uploads the result.
func (t *Tier) rebuildSegment(
	ctx context.Context, now time.Time, id storage.SegmentID, accept bool,
) ([]storage.OffsetRange, error) {
	t.rebuilding.Lock()
	defer t.rebuilding.Unlock()
	var lost []storage.OffsetRange
	err := t.reader.WithZeros(id, func() (err error) {
		if err = t.store.RepairRemote(ctx, id); err == nil && accept {
			lost, err = t.store.AcceptLosses(ctx, id)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return lost, t.syncAt(ctx, now)
}

// acceptGaps gives up the chosen logs' records that neither the bucket nor the disk has. After an error, it still
// returns the gaps that it had accepted.
func (t *Tier) acceptGaps(
	ctx context.Context, now time.Time, chosen func(storage.LogID) bool, progress func(done, total int64),
) (accepted []logGap, err error) {
	if t.writer == nil {
		return nil, errors.New("a read-only broker changes nothing in the bucket: run this on the site's own broker")
	}
	// Only the prefix's owner may give up records, and only those that are still lost.
	if err := t.syncAt(ctx, now); errors.Is(err, writer.ErrStranded) {
		return t.giveUpRemote(ctx, now, chosen)
	} else if err != nil {
		return nil, err
	}
	if err := t.scrub(ctx, now); err != nil {
		return nil, err
	}
	ids := slices.DeleteFunc(t.beyondRepair(t.faults()), func(id storage.SegmentID) bool { return !chosen(id.Log) })
	for i, id := range ids {
		progress(int64(i), int64(len(ids)))
		lost, err := t.rebuildSegment(ctx, now, id, true)
		for _, offsets := range lost {
			accepted = append(accepted, logGap{Log: id.Log, OffsetRange: offsets, Reason: "the bucket had lost them"})
		}
		if err != nil {
			return accepted, err
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	return accepted, t.scrub(ctx, now)
}

// giveUpRemote is acceptGaps for a prefix that has lost all its manifests. Uploads go on once no log needs it.
func (t *Tier) giveUpRemote(ctx context.Context, now time.Time, chosen func(storage.LogID) bool) ([]logGap, error) {
	prefix := t.client.settings.PrefixFor(t.Site())
	numbers, err := manifest.List(ctx, bucket.Within(t.client.bucket, prefix), 1)
	if err != nil {
		return nil, err
	}
	if len(numbers) > 0 {
		return nil, fmt.Errorf("nothing was given up, because the prefix %q still holds an older state of the site, "+
			"which may have most of the records: put the later manifests back, or run `skerry restore` on an empty "+
			"data directory; to give up all that has left the disk, empty the prefix and run this again", prefix)
	}
	lost, err := t.store.Tier().GiveUp(ctx, chosen)
	var accepted []logGap
	for _, id := range slices.Sorted(maps.Keys(lost)) {
		for _, offsets := range lost[id] {
			accepted = append(accepted,
				logGap{Log: id, OffsetRange: offsets, Reason: "the bucket had lost its manifests"})
		}
	}
	if err != nil || t.store.Tier().HasRemote() {
		return accepted, err
	}
	return accepted, t.syncAt(ctx, now)
}

// evict deletes the local copies that are beyond local retention, once a listing has shown that the bucket still has
// them. If failure is set, the bucket has just failed and is not asked. The caller holds siteLock.
func (t *Tier) evict(ctx context.Context, now time.Time, failure error) error {
	return t.store.Tier().EvictBeyondBounds(t.store.Clock().Stamp(now), func(due []storage.StreamRange) error {
		if failure != nil {
			return failure
		}
		if err := t.writer.CheckOwner(ctx, now); err != nil {
			return err
		}
		found, err := t.newAuditor().Present(ctx, t.writer.Head(), due)
		if len(found) > 0 {
			t.replaceFaults(nil, found)
			t.requestScrub()
		}
		return err
	})
}
