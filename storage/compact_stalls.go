package storage

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// CompactionStall is a log whose rounds fail, or leave segments for want of room.
type CompactionStall struct {
	Log LogID
	// For is the time since the first such round in a row, and Cause is what stopped the last.
	For   time.Duration
	Cause string
}

// stall is how a log's rounds in one lane have gone since the last good one.
type stall struct {
	since time.Time
	cause error
}

type laneOfLog struct {
	log  LogID
	lane lane
}

// noteOutcome needs the lock.
func (c *compaction) noteOutcome(err error) {
	sp, key := &c.log.store.space, laneOfLog{c.log.id, c.lane}
	if err == nil && c.state.stalledFor > 0 {
		err = fmt.Errorf("a segment needs %d bytes, and %w", c.state.stalledFor, errNoRoom)
	}
	switch {
	case err == nil:
		delete(sp.stalls, key)
	case !errors.Is(err, errLater) && !errors.Is(err, errDeleted):
		if sp.stalls == nil {
			sp.stalls = map[laneOfLog]stall{}
		}
		sp.stalls[key] = stall{cmp.Or(sp.stalls[key].since, time.Now()), err}
	}
}

// CompactionStalls lists each such log once, the longest stalled first.
func (s *Store) CompactionStalls() []CompactionStall {
	s.mu.Lock()
	defer s.mu.Unlock()
	longest := map[LogID]CompactionStall{}
	for key, st := range s.space.stalls {
		if !s.cleaner.hasWork(s.logs[key.log], key.lane) {
			delete(s.space.stalls, key) // retention or a new setting has ended the need
		} else if lasted := time.Since(st.since); lasted >= longest[key.log].For {
			longest[key.log] = CompactionStall{Log: key.log, For: lasted, Cause: st.cause.Error()}
		}
	}
	return slices.SortedFunc(maps.Values(longest), func(a, b CompactionStall) int {
		return cmp.Or(cmp.Compare(b.For, a.For), cmp.Compare(a.Log, b.Log))
	})
}

// hasWork reports whether a log has a round under way or due, or would have but for a pause or a lack of room.
func (cl *cleaner) hasWork(l *Log, lane lane) bool {
	if l == nil {
		return false
	}
	c := cl.scope(l, lane, cl.store.Clock().Read())
	if c == nil {
		return cl.inUse[keysName(l.id)] || cl.inUse[keysName(l.id)+localSuffix]
	}
	c.lastResort = c.urgent && cl.store.space.full
	return c.due() || c.end == c.state.stalledAt && c.state.stalledFor > 0 && c.mostRoom() < c.state.stalledFor
}
