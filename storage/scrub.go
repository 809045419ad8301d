package storage

import (
	"context"
	"errors"
	"math/rand/v2"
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

// scrubPlace is where the scrub goes on. It travels with checkpoints, and causes none.
type scrubPlace struct {
	log    LogID
	offset int64
}

func (s *Store) runScrub(ctx context.Context) {
	for pause := firstScrubPause; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		steps, err := s.scrubStep(ctx)
		if ctx.Err() == nil {
			s.report("scrub", err)
		}
		pause = min(max(scrubPeriod/time.Duration(max(steps, 1)), minScrubPause), maxScrubPause)
	}
}

// nextToScrub returns the first local segment from a place on, going round, and the number of steps in a pass.
func (s *Store) nextToScrub(from scrubPlace) (next *segment, steps int64) {
	var first *segment
	for id, l := range s.logs {
		for _, seg := range l.segments {
			if seg.remote || seg.size() == 0 {
				continue
			}
			if steps += 1 + seg.size()/scrubBytes; first == nil || id < first.log.id {
				first = seg
			}
			if (id > from.log || id == from.log && seg.index.End().Offset > from.offset) && (next == nil || id < next.log.id) {
				next = seg
			}
		}
	}
	if next == nil {
		next = first
	}
	return next, steps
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
func (s *Store) scrubStep(ctx context.Context) (steps int64, err error) {
	s.mu.Lock()
	place := s.damage.scrubbed
	seg, steps := s.nextToScrub(place)
	if seg == nil {
		s.mu.Unlock()
		return 0, nil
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
	return steps, err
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
