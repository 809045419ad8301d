package cleaner

import (
	"errors"
	"skerry/internal/base/clock"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
)

// ApplyRetention drops the segments that their logs' policies no longer keep. Stamp is the present.
func (cl *Cleaner) ApplyRetention(stamp int64) (failures error) {
	if cl.Paused() {
		return nil
	}
	now := cl.dir.Clock.At(stamp)
	for _, l := range cl.writer.Logs.All() {
		if err := cl.dropExpired(l, now); !errors.Is(err, fault.ErrDeleted) {
			failures = errors.Join(failures, err)
		}
	}
	cl.writer.CommitNow()
	return failures
}

func (cl *Cleaner) dropExpired(l *writer.Log, now clock.Reading) error {
	l.Lock()
	count, active := cl.countExpired(l, now), l.Active()
	all := count == len(l.Segments)
	l.Unlock()
	if count == 0 {
		return nil
	}
	if all {
		if err := cl.writer.Seal(l, writer.Seal{Segment: active, Now: now.Now}); err != nil {
			return err
		}
	}
	_, err := cl.writer.Edit(l, 0, func() (trim entry.Entry, _ error) {
		if count := wholeBefore(l, min(cl.countExpired(l, now), len(l.Segments)-1)); count > 0 {
			trim = entry.Entry{Kind: entry.Trim, Number: l.Segments[count].Base}
		}
		return trim, nil
	})
	return err
}

// countExpired counts the oldest segments that may go. Only durable records of ended transactions expire, and
// records that are to be uploaded expire only once they have been.
func (cl *Cleaner) countExpired(l *writer.Log, now clock.Reading) (count int) {
	if !l.Configured {
		return 0
	}
	config := l.Config
	excess := segment.TotalSize(l.Segments) - config.RetentionBytes
	keepFrom := min(l.Visible.Stable, cl.heldFrom(l, false))
	dropRemote := config.LocalOnly && config.DropRemote && l.Dir.Remote != nil
	for i, seg := range l.Segments {
		if seg.Size() == 0 {
			continue // An empty segment has no age, so one that compaction has emptied goes with the next.
		}
		excess -= seg.Size()
		tooOld := config.RetentionMillis >= 0 && seg.Index.Age(now) > config.RetentionMillis
		tooMuch := config.RetentionBytes >= 0 && excess >= 0
		needed := seg.End() > keepFrom || l.Tiered() && seg.Uploaded < seg.Size()
		expired := config.Delete && (tooOld || tooMuch) && !needed
		unwanted := seg.End() <= l.Partition.Start || seg.Remote && dropRemote
		if seg.Durable < seg.Size() || !expired && !unwanted {
			break
		}
		count = i + 1
	}
	return wholeBefore(l, count)
}

// wholeBefore lowers a count of the oldest segments until it parts no continuation from its head.
func wholeBefore(l *writer.Log, count int) int {
	for l.Tiered() && count > 0 && count < len(l.Segments) &&
		l.Segments[count].JoinAt > 0 && l.Segments[count].Size() > 0 {
		count--
	}
	return count
}
