package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"skerry/internal/clock"
)

// runCleaner compacts logs, one at a time. Those with remote segments have a
// cleaner of their own, as a round of theirs waits for the uplink.
func (s *Store) runCleaner(ctx context.Context, remote bool) {
	ticks := s.schedule.cleaner
	if remote {
		ticks = s.schedule.remoteCleaner
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		case <-s.cleanerSignal(remote):
		}
		if err := s.clean(ctx, remote); ctx.Err() == nil {
			s.report("compact a log", err)
		}
	}
}

func (s *Store) cleanerSignal(remote bool) signal {
	if remote {
		return s.wakeRemoteCleaner
	}
	return s.wakeCleaner
}

// clean gives each log that is due one round, the broker's own first. It does I/O.
func (s *Store) clean(ctx context.Context, remote bool) (failures error) {
	if s.retentionPauses.Load() > 0 {
		return nil
	}
	s.mu.Lock()
	var logs []*Log
	for _, l := range s.logs {
		if l.config.Compact && s.failure == nil && l.hasRemote() == remote {
			if logs = append(logs, l); l.config.Internal {
				logs[0], logs[len(logs)-1] = l, logs[0]
			}
		}
	}
	s.mu.Unlock()
	for _, l := range logs {
		c, err := l.planCompaction(s.Clock().Now())
		if c != nil {
			err = c.run(ctx)
			c.release()
		}
		if err != nil && !errors.Is(err, errDeleted) {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", l.id.dir(), err))
		} else if c != nil && c.mapFull {
			s.cleanerSignal(remote).send()
		}
	}
	return failures
}

// planCompaction returns the round that the log is due, if any. It takes the lock itself.
func (l *Log) planCompaction(stamp int64) (*compaction, error) {
	s := l.store
	now := s.Clock().At(stamp)
	s.mu.Lock()
	defer s.mu.Unlock()
	if seg := l.active(); !l.deleted && l.overdue(seg, now) {
		if err := s.seal(seg, stamp); err != nil {
			return nil, err
		}
		s.commitWithin(0)
	}
	if l.deleted || l.cleaning || !l.config.Compact {
		return nil, nil
	}

	config, limit := l.config, min(l.stable.Offset, l.heldFrom())
	count := slices.IndexFunc(l.segments, func(seg *segment) bool {
		return !seg.settled || seg.index.End().Offset > limit ||
			config.MinCompactionLagMillis > 0 && seg.age(now) < config.MinCompactionLagMillis
	})
	var clean, dirty int64
	forced := l.unfinished
	for _, seg := range l.segments[:count] {
		if seg.index.End().Offset <= l.cleanedTo {
			clean += seg.size()
		} else {
			dirty += seg.size()
			forced = forced || l.overdue(seg, now)
		}
		forced = forced || seg.deleteHorizon != 0 && now.Reached(seg.deleteHorizon, config.DeleteRetentionMillis)
	}
	if count == 0 || !forced && float64(dirty) <= config.MinDirtyRatio*float64(clean+dirty) {
		return nil, nil
	}

	c := &compaction{
		log: l, config: config, now: now,
		segments:     slices.Clone(l.segments[:count]),
		dirtyFrom:    max(l.cleanedTo, l.start),
		end:          l.segments[count].base,
		maxKeys:      maxCompactionKeys,
		lastBatches:  map[int64]int64{},
		transactions: roundTransactions{surviving: map[int64]bool{}},
	}
	for _, seg := range c.segments {
		seg.retain()
	}
	for id, p := range l.producers.All() {
		c.lastBatches[id] = p.Last().Offset
	}
	l.cleaning = true
	return c, nil
}

// release ends the round. It takes the lock itself.
func (c *compaction) release() {
	c.log.releaseSegments(c.segments)
	c.log.store.mu.Lock()
	defer c.log.store.mu.Unlock()
	c.log.cleaning = false
}

// overdue reports whether a segment's first record has waited for longer than compaction may lag.
func (l *Log) overdue(seg *segment, now clock.Reading) bool {
	lag := l.config.MaxCompactionLagMillis
	return lag > 0 && seg.size() > 0 && now.RecordAge(seg.firstTimestamp, seg.firstAppend) > lag
}
