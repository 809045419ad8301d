// Package reclaim frees disk space before producers have to be refused.
//
// In each round it has the writer measure the disk, asks package space for a plan, and carries that out: early
// retention, eviction of what the remote tier holds, and last the oldest records of logs that allow it. On a store
// with room, it writes nothing.
package reclaim

import (
	"cmp"
	"context"
	"errors"
	"math"
	"skerry/internal/base/clock"
	"skerry/storage/internal/cleaner"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/remote"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/space"
	"skerry/storage/internal/writer"
	"time"
)

// Dropped is a range of offsets, up to but without To, that a log with DropOldest gave up for space.
type Dropped struct {
	Log             segment.LogID
	From, To, Bytes int64
}

// Reclaimer runs the rounds, on one goroutine.
type Reclaimer struct {
	Writer  *writer.Writer
	Cleaner *cleaner.Cleaner
	OnDrop  func(Dropped)

	measuredFiles bool
	lastSearch    search
}

// Run has a round at each tick, and whenever an allocation asks for one, until the context ends.
func (r *Reclaimer) Run(ctx context.Context, tick time.Duration) {
	w := r.Writer
	for ticks := time.NewTicker(tick); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		case <-w.Space.Wake:
		}
		if w.Err() != nil {
			continue
		}
		_ = w.Dir.Reserve.Hold() // The next append reports a failure.
		r.measuredFiles = r.measuredFiles || w.MeasureFiles()
		if err := r.round(); !errors.Is(err, fault.ErrDiskFull) {
			w.Report("make room on the disk", err)
		}
	}
}

func (r *Reclaimer) round() error {
	w := r.Writer
	var wanted int64
	w.Space.Update(func(s *space.State) { wanted, s.Wanted = s.Wanted, 0 })
	plan := func() space.Plan { return w.Space.Now().Plan(wanted) }

	err := cmp.Or(w.RaiseOwedEpochs(), w.Measure())
	if p := plan(); err == nil && p.Reclaim && (wanted > 0 || r.worthSearching(p.Goal)) {
		err = r.reclaim(plan)
		if plan().Compact {
			r.Cleaner.CompactSoon()
		}
	}
	reserveSpent := w.Health().ReserveSpent
	w.Space.Update(func(s *space.State) {
		p := s.Plan(wanted)
		if p.Resume && !reserveSpent {
			s.Full = false
			w.Dir.Logger.Info("the disk has room again, and producers are served", "free_bytes", s.Room())
		}
		s.Exhausted = p.Exhausted
		s.Rounds++
	})
	w.RetryAllocations()
	return err
}

// search is how things stood when the logs were searched for space.
type search struct {
	round uint64
	seq   segment.Seq
	room  int64
}

// worthSearching spares a nearly full store a look at thousands of logs in each round, while nothing changes.
func (r *Reclaimer) worthSearching(goal int64) bool {
	const logsPerRound = 500
	s, last := r.Writer.Space.Now(), r.lastSearch
	now := search{s.Rounds, r.Writer.LastSeq(), s.Room()}
	recent := now.round-last.round < uint64(r.Writer.Logs.Len()/logsPerRound)
	if recent && now.seq == last.seq && now.room > last.room-goal/16 {
		return false
	}
	r.lastSearch = now
	return true
}

// reclaim carries out the plan's actions in order, and plans again before each.
func (r *Reclaimer) reclaim(plan func() space.Plan) error {
	w := r.Writer
	if r.Cleaner.Paused() || w.Health().NoCheckpointYet {
		return nil
	}
	now := w.Dir.Clock.Read()
	if err := r.Cleaner.ApplyRetention(now.Now); err != nil {
		return err
	}
	defer w.Deletions.Hurry()
	err := w.Measure()
	if err == nil && w.Space.Now().Eviction == space.EvictionAllowed {
		err = r.free(plan().EvictTo, now, remote.NextToEvict, r.evict)
		r.hurryUploads()
	}
	if err == nil && plan().ReturnKeys {
		err = r.Cleaner.ReturnKeySpace()
	}
	if err == nil {
		err = r.free(plan().DropTo, now, r.nextToDrop, r.drop)
	}
	return err
}

// A chooser returns the segment that a log should give up next, or nil. It needs the log's lock.
type chooser func(*writer.Log) *segment.Segment

// free removes the segments that next offers, oldest first over all logs, until the expected room reaches a target.
// Remove returns the edit for a segment, and the records that go with it, if any.
func (r *Reclaimer) free(
	target int64, now clock.Reading, next chooser, remove func(*segment.Segment) (entry.Entry, *Dropped),
) error {
	w := r.Writer
	for target > 0 && w.Space.Now().Expected() < target {
		l, seg := r.oldest(next, now)
		if seg == nil {
			break
		}
		var dropped *Dropped
		err := w.Seal(l, writer.Seal{Segment: seg, Now: now.Now, Early: true, Durably: true})
		if err == nil {
			_, err = w.Edit(l, entry.GapBytes, func() (e entry.Entry, _ error) {
				if next(l) == seg {
					w.Space.Update(func(s *space.State) { s.Leaving += seg.Footprint() })
					e, dropped = remove(seg)
				}
				return e, nil
			})
		}
		if err != nil && !errors.Is(err, fault.ErrDeleted) {
			return err
		}
		if dropped != nil {
			r.OnDrop(*dropped)
		}
	}
	return nil
}

func (r *Reclaimer) oldest(next chooser, now clock.Reading) (log *writer.Log, oldest *segment.Segment) {
	age := int64(math.MinInt64)
	r.Writer.Logs.Each(func(l *writer.Log) {
		if seg := next(l); seg != nil && now.Age(seg.Index.End().AppendTime) > age {
			log, oldest, age = l, seg, now.Age(seg.Index.End().AppendTime)
		}
	})
	return log, oldest
}

func (r *Reclaimer) evict(seg *segment.Segment) (entry.Entry, *Dropped) {
	r.Writer.Space.Update(func(s *space.State) { s.Counts.EvictedBytes += uint64(seg.Size()) })
	return entry.Entry{Kind: entry.Evict, Number: seg.Base}, nil
}

// hurryUploads starts a round of uploads early, if the disk could then give up more.
func (r *Reclaimer) hurryUploads() {
	r.Writer.Logs.Each(func(l *writer.Log) {
		if !l.Config.Internal && l.Tiers().PendingBytes >= segment.MinContinuationBytes {
			r.Writer.UploadDue.Send()
		}
	})
}
