package storage

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"skerry/internal/base/clock"
)

const (
	// recallFreeShare of the capacity is left free by downloads. Eviction begins at an eighth at most,
	// so what has just come does not have to leave again.
	recallFreeShare = 4
	// maxRecallFree lets downloads go on where others have filled most of a large volume.
	maxRecallFree = 4 << 30
)

// RecallPlan says which of the records that a restore left in the second tier belong on the disk.
type RecallPlan struct {
	// Segments are due for download, the newest first. They have DueBytes.
	Segments []Recallable
	DueBytes int64
	// LocalBytes are on the disk already, and NoRoomBytes would be due if the disk were larger.
	LocalBytes, NoRoomBytes int64
	// Finished means that no later plan can have segments, whatever the settings and the room.
	Finished bool
}

// Recallable is a segment that only the second tier holds.
type Recallable struct {
	Log     LogID
	Bytes   int64
	segment *segment
	arrived int64
}

// A Pacer sets the speed and the patience of a download.
type Pacer interface {
	// Downloaded may wait.
	Downloaded(ctx context.Context, bytes int64) error
	// Failed follows a read that the second tier has failed, and returns nil for another try.
	Failed(ctx context.Context, err error) error
}

// ErrNotDue means that a segment of a plan no longer belongs on the disk.
var ErrNotDue = errors.New("the segment is no longer due for download")

// PlanRecall goes by the logs alone, so a download goes on after a restart. It does I/O.
func (s *Store) PlanRecall() (plan RecallPlan, err error) {
	if plan.Finished = true; s.identity.FirstBoot == 0 || s.IsMirror() {
		return plan, nil
	}
	room, err := s.recallRoom()
	if err != nil {
		return RecallPlan{}, err
	}
	wanted := s.wantedBack(&plan)
	slices.SortStableFunc(wanted, func(a, b Recallable) int { return cmp.Compare(b.arrived, a.arrived) })
	// A log's records on the disk stay in one run, so nothing older follows a segment that does not fit.
	stopped := map[LogID]bool{}
	for _, r := range wanted {
		if stopped[r.Log] || plan.DueBytes+r.Bytes > room {
			stopped[r.Log], plan.NoRoomBytes = true, plan.NoRoomBytes+r.Bytes
			continue
		}
		plan.Segments, plan.DueBytes = append(plan.Segments, r), plan.DueBytes+r.Bytes
	}
	return plan, nil
}

func (s *Store) recallRoom() (int64, error) {
	total, free, err := s.Space()
	return free - min(total/recallFreeShare, maxRecallFree), err
}

// wantedBack lists each log's segments from the newest, and adds to the plan what is not wanted.
func (s *Store) wantedBack(plan *RecallPlan) (wanted []Recallable) {
	now := s.Clock().Read()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.logs {
		localBytes, arrived, more := l.tiers().LocalBytes, int64(math.MaxInt64), true
		for _, seg := range slices.Backward(l.segments) {
			restored := seg.size() > 0 && l.epochAt(seg.base) < s.identity.FirstBoot
			if !seg.remote {
				if restored && !l.config.Internal {
					plan.LocalBytes += seg.size()
				}
				continue
			}
			plan.Finished = plan.Finished && !restored
			if more = more && (restored || seg.size() == 0) && l.keeps(seg, localBytes, now); more && restored {
				// The order within a log holds even if the clock has gone back.
				localBytes, arrived = localBytes+seg.size(), min(arrived, seg.index.End().AppendTime)
				wanted = append(wanted, Recallable{l.id, seg.size(), seg, arrived})
			}
		}
	}
	return wanted
}

// keeps reports whether the local bounds would let a segment stay beside so many bytes.
func (l *Log) keeps(seg *segment, localBytes int64, now clock.Reading) bool {
	c := l.config
	return l.configured && l.tiered() && !l.deleted &&
		(c.LocalBytes <= 0 || localBytes+seg.size() <= c.LocalBytes) &&
		(c.LocalMillis <= 0 || seg.age(now) <= c.LocalMillis)
}

// Recall brings the segment to the disk, and returns once that is durable. It leaves the reserve alone.
func (r Recallable) Recall(ctx context.Context, pacer Pacer) error {
	seg, l, s := r.segment, r.segment.log, r.segment.log.store
	room, err := s.recallRoom()
	if err != nil {
		return err
	}
	s.mu.Lock()
	newer := l.segments[min(l.indexAfter(seg.base), len(l.segments)-1):]
	hole := slices.ContainsFunc(newer, func(n *segment) bool { return n.remote && n.size() > 0 })
	due := !seg.buried && !hole && r.Bytes <= room && l.keeps(seg, l.tiers().LocalBytes, s.Clock().Read())
	if due {
		seg.retain()
	}
	s.mu.Unlock()
	if !due {
		return ErrNotDue
	}
	defer seg.releaseUnlocked()
	if err = seg.recall(ctx, false, pacer); errors.Is(err, errDeleted) {
		return ErrNotDue
	}
	return err
}
