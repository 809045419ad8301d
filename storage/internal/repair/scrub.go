package repair

import (
	"context"
	"errors"
	"skerry/internal/base/retry"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
	"time"
)

const (
	// A pass takes scrubPeriod, unless that would need more than scrubBytes each minScrubPause.
	scrubPeriod   = 7 * 24 * time.Hour
	scrubBytes    = 1 << 20
	minScrubPause = 250 * time.Millisecond
	maxScrubPause = 10 * time.Minute
	// firstScrubPause leaves the disk to the clients that return after a start.
	firstScrubPause = time.Minute
)

// Scrubber reads all local segments slowly, so that damage is found while a copy may still exist.
type Scrubber struct {
	Repairer *Repairer

	// logs are those with local records, in order. The list spares each step a look at all logs.
	logs []segment.LogID
	// steps is how many a pass takes, as of when the list was made.
	steps  int64
	listed time.Time
}

func (s *Scrubber) run(ctx context.Context) {
	for pause := firstScrubPause; retry.Sleep(ctx, pause) == nil; {
		err := s.Step(ctx)
		if ctx.Err() == nil {
			s.Repairer.Writer.Report("scrub", err)
		}
		pause = min(max(scrubPeriod/time.Duration(max(s.steps, 1)), minScrubPause), maxScrubPause)
	}
}

func scrubbable(seg *segment.Segment) bool { return !seg.Remote && seg.Size() > 0 }

func (s *Scrubber) listLogs() {
	s.logs, s.steps, s.listed = s.logs[:0], 0, time.Now()
	s.Repairer.Writer.Logs.Each(func(l *writer.Log) {
		before := s.steps
		for _, seg := range l.Segments {
			if scrubbable(seg) {
				s.steps += 1 + seg.Size()/scrubBytes
			}
		}
		if s.steps > before {
			s.logs = append(s.logs, l.ID)
		}
	})
}

// next returns the first local segment from a position on, starting over after the last log, or nil.
func (s *Scrubber) next(from damage.ScrubPosition) (seg *segment.Segment, end, copyBytes int64) {
	first, _ := slices.BinarySearch(s.logs, from.Log)
	for i := 0; seg == nil && len(s.logs) > 0 && i <= len(s.logs); i++ {
		l := s.Repairer.Writer.Logs.Get(s.logs[(first+i)%len(s.logs)])
		if l == nil {
			continue
		}
		l.Lock()
		segments := l.Segments
		if i == 0 && l.ID == from.Log {
			segments = l.SegmentsFrom(from.Offset)
		}
		if found := slices.IndexFunc(segments, scrubbable); found >= 0 {
			seg = segments[found]
			end, copyBytes = seg.End(), seg.CopyBytes
		}
		l.Unlock()
	}
	return seg, end, copyBytes
}

// Step checks the next scrubBytes, and moves on even if that fails.
func (s *Scrubber) Step(ctx context.Context) error {
	if time.Since(s.listed) >= maxScrubPause {
		s.listLogs()
	}
	tracker := s.Repairer.Writer.Damage
	at := tracker.ScrubPosition()
	seg, end, copyBytes := s.next(at)
	if seg == nil {
		return nil
	}
	if at.Log != seg.Log.ID || at.Offset >= end {
		at = damage.ScrubPosition{Log: seg.Log.ID, Offset: seg.Base}
	}
	in, err := s.Repairer.inspect(seg)
	if in != nil {
		defer in.end()
		end, err = in.scrub(ctx, at.Offset, copyBytes)
	}
	if ctx.Err() != nil {
		return err
	}
	tracker.SetScrubPosition(damage.ScrubPosition{Log: at.Log, Offset: end})
	return seg.Failed(err)
}

func (in *inspection) scrub(ctx context.Context, offset, copyBytes int64) (next int64, err error) {
	next = in.Index.End().Offset
	left := int64(scrubBytes)
	err = in.each(ctx, offset, func(c chunk) error {
		sound, err := in.sound(in.data, c)
		if err == nil && !sound {
			_ = in.Segment.Damaged(c.Start.Position) // The repair will look at all of the segment.
			return fault.ErrStop
		}
		if err == nil && c.End.Position <= copyBytes && !in.ReadOnly {
			err = in.repairCopy(c)
		}
		if left -= c.size(); err == nil && left <= 0 {
			next = c.End.Offset
			return fault.ErrStop
		}
		return err
	})
	if errors.Is(err, fault.ErrStop) {
		err = nil
	}
	if err == nil && offset <= in.Segment.Base {
		_, _, err = in.abortsSound()
	}
	return next, err
}
