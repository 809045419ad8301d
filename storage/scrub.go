package storage

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"skerry/internal/base/retry"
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

// scrubPlace is where the scrub goes on. It travels with checkpoints, and causes none.
type scrubPlace struct {
	log    LogID
	offset int64
}

func (s *Store) runScrub(ctx context.Context) {
	var plan scrubPlan
	for pause := firstScrubPause; retry.Sleep(ctx, pause) == nil; {
		err := s.scrubStep(ctx, &plan)
		if ctx.Err() == nil {
			s.report("scrub", err)
		}
		pause = min(max(scrubPeriod/time.Duration(max(plan.steps, 1)), minScrubPause), maxScrubPause)
	}
}

// scrubPlan spares each step a look at all logs.
type scrubPlan struct {
	logs  []LogID // with local records, in order
	steps int64   // in a pass
	made  time.Time
}

func scrubbable(seg *segment) bool { return !seg.remote && seg.size() > 0 }

// renew makes the plan again, if it is old.
func (p *scrubPlan) renew(logs map[LogID]*Log) {
	if time.Since(p.made) < maxScrubPause {
		return
	}
	*p = scrubPlan{logs: p.logs[:0], made: time.Now()}
	for id, l := range logs {
		before := p.steps
		for _, seg := range l.segments {
			if scrubbable(seg) {
				p.steps += 1 + seg.size()/scrubBytes
			}
		}
		if p.steps > before {
			p.logs = append(p.logs, id)
		}
	}
	slices.Sort(p.logs)
}

// next returns the first local segment from a place on, going round, or nil.
func (p *scrubPlan) next(logs map[LogID]*Log, from scrubPlace) *segment {
	first, _ := slices.BinarySearch(p.logs, from.log)
	for turn := 0; len(p.logs) > 0 && turn <= len(p.logs); turn++ {
		l := logs[p.logs[(first+turn)%len(p.logs)]]
		if l == nil {
			continue
		}
		segments := l.segments
		if turn == 0 && l.id == from.log {
			segments = l.segmentsFrom(from.offset)
		}
		if i := slices.IndexFunc(segments, scrubbable); i >= 0 {
			return segments[i]
		}
	}
	return nil
}

// anyScrubPlace picks one at random, by size.
func (s *Store) anyScrubPlace() (place scrubPlace) {
	var seen int64
	for id, l := range s.logs {
		for _, seg := range l.segments {
			if offsets := seg.index.End().Offset - seg.base; !seg.remote && offsets > 0 {
				if seen += seg.size(); rand.Int64N(seen) < seg.size() {
					place = scrubPlace{id, seg.base + rand.Int64N(offsets)}
				}
			}
		}
	}
	return place
}

// scrubStep checks the next scrubBytes, and moves on even if it fails. It takes the lock itself, and does I/O.
func (s *Store) scrubStep(ctx context.Context, plan *scrubPlan) error {
	s.mu.Lock()
	place := s.damage.scrubbed
	plan.renew(s.logs)
	seg := plan.next(s.logs, place)
	if seg == nil {
		s.mu.Unlock()
		return nil
	}
	end, spared := seg.index.End().Offset, seg.spared
	s.mu.Unlock()
	if place.log != seg.log.id || place.offset >= end {
		place = scrubPlace{seg.log.id, seg.base}
	}
	in, err := seg.inspect()
	if in != nil {
		defer in.end()
		end, err = in.scrub(ctx, place.offset, spared)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() == nil {
		err = seg.failed(err)
		s.damage.scrubbed = scrubPlace{place.log, end}
	}
	return err
}

func (in *inspection) scrub(ctx context.Context, offset, spared int64) (next int64, err error) {
	seg := in.segment
	next = in.index.Index().End().Offset
	left := int64(scrubBytes)
	err = in.each(ctx, offset, func(st stretch) error {
		sound, err := in.sound(in.data, st)
		if err == nil && !sound {
			_ = seg.damaged(st.Start.Position) // the mender looks at all of it
			return errFound
		}
		if err == nil && st.End.Position <= spared && !in.passive {
			err = in.mendSpare(st)
		}
		if left -= st.End.Position - st.Start.Position; err == nil && left <= 0 {
			next = st.End.Offset
			return errFound
		}
		return err
	})
	if errors.Is(err, errFound) {
		err = nil
	}
	if err == nil && offset <= seg.base {
		_, _, err = in.abortsSound()
	}
	return next, err
}
