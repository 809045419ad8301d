package remote

import (
	"cmp"
	"context"
	"errors"
	"math"
	"skerry/internal/base/clock"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
)

const (
	// Downloads leave this share of the capacity free. Eviction begins at an eighth at most,
	// so what has just come does not have to leave again.
	keptFreeShare = 4
	// maxKeptFree lets downloads go on where others have filled most of a large volume.
	maxKeptFree = 4 << 30
)

// DownloadPlan says which of the records that a restore left in the remote tier belong on the disk.
type DownloadPlan struct {
	// Segments are due for download, the newest first. They have DueBytes.
	Segments []Downloadable
	DueBytes int64
	// LocalBytes are on the disk already, and NoRoomBytes would be due if the disk were larger.
	LocalBytes, NoRoomBytes int64
	// Finished means that no later plan can have segments, whatever the settings and the room.
	Finished bool
}

// Downloadable is a segment that only the remote tier holds.
type Downloadable struct {
	Log   segment.LogID
	Bytes int64

	tier    *Tier
	segment *segment.Segment
	arrived int64
}

// ErrNotDue means that a segment of a plan no longer belongs on the disk.
var ErrNotDue = errors.New("the segment is no longer due for download")

// PlanDownloads goes by the logs alone, so downloads go on after a restart.
func (t *Tier) PlanDownloads() (plan DownloadPlan, err error) {
	plan.Finished = true
	if id := t.writer.Identity; id.FirstBoot == 0 || id.IsMirror() {
		return plan, nil
	}
	room, err := t.downloadRoom()
	if err != nil {
		return DownloadPlan{}, err
	}
	var wanted []Downloadable
	now := t.dir.Clock.Read()
	t.writer.Logs.Each(func(l *writer.Log) { wanted = t.appendWanted(wanted, l, now, &plan) })
	slices.SortStableFunc(wanted, func(a, b Downloadable) int { return cmp.Compare(b.arrived, a.arrived) })
	// A log's records on the disk stay contiguous, so nothing older follows a segment that does not fit.
	stopped := map[segment.LogID]bool{}
	for _, d := range wanted {
		if stopped[d.Log] || plan.DueBytes+d.Bytes > room {
			stopped[d.Log], plan.NoRoomBytes = true, plan.NoRoomBytes+d.Bytes
			continue
		}
		plan.Segments, plan.DueBytes = append(plan.Segments, d), plan.DueBytes+d.Bytes
	}
	return plan, nil
}

func (t *Tier) downloadRoom() (int64, error) {
	total, free, err := t.writer.Capacity()
	return free - min(total/keptFreeShare, maxKeptFree), err
}

// appendWanted adds a log's restored segments from the newest, and counts in the plan those that are not wanted.
func (t *Tier) appendWanted(
	wanted []Downloadable, l *writer.Log, now clock.Reading, plan *DownloadPlan,
) []Downloadable {
	localBytes, arrived, more := l.Tiers().LocalBytes, int64(math.MaxInt64), true
	for _, seg := range slices.Backward(l.Segments) {
		restored := seg.Size() > 0 && l.Partition.Epochs.At(seg.Base) < t.writer.Identity.FirstBoot
		if !seg.Remote {
			if restored && !l.Config.Internal {
				plan.LocalBytes += seg.Size()
			}
			continue
		}
		plan.Finished = plan.Finished && !restored
		if more = more && (restored || seg.Size() == 0) && withinBounds(seg, localBytes, now); more && restored {
			// The order within a log holds even if the clock has gone back.
			localBytes, arrived = localBytes+seg.Size(), min(arrived, seg.Index.End().AppendTime)
			wanted = append(wanted, Downloadable{l.ID, seg.Size(), t, seg, arrived})
		}
	}
	return wanted
}

// withinBounds reports whether its log's local bounds would let a segment stay beside so many bytes.
func withinBounds(seg *segment.Segment, localBytes int64, now clock.Reading) bool {
	l, c := seg.Log, seg.Log.Config
	return l.Configured && l.Tiered() && !l.Deleted &&
		(c.LocalBytes <= 0 || localBytes+seg.Size() <= c.LocalBytes) &&
		(c.LocalMillis <= 0 || seg.Index.Age(now) <= c.LocalMillis)
}

// Download brings the segment to the disk, and returns once that is durable. It leaves the reserve alone.
func (d Downloadable) Download(ctx context.Context, pacer Pacer) error {
	room, err := d.tier.downloadRoom()
	if err != nil {
		return err
	}
	l := d.tier.writer.Logs.Get(d.Log)
	if l == nil || d.Bytes > room || !d.retainIfDue() {
		return ErrNotDue
	}
	defer d.segment.Release()
	if err = d.tier.download(ctx, l, d.segment, false, pacer); errors.Is(err, fault.ErrDeleted) {
		return ErrNotDue
	}
	return err
}

func (d Downloadable) retainIfDue() bool {
	seg, l := d.segment, d.segment.Log
	l.Lock()
	defer l.Unlock()
	newer := l.Segments[min(l.IndexAfter(seg.Base), len(l.Segments)-1):]
	hole := slices.ContainsFunc(newer, func(n *segment.Segment) bool { return n.Remote && n.Size() > 0 })
	if seg.Retired() || hole || !withinBounds(seg, l.Tiers().LocalBytes, l.Dir.Clock.Read()) {
		return false
	}
	seg.Retain()
	return true
}
