package cleaner

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
	"time"
)

// Stall is a log whose rounds fail, or skip segments for want of room.
type Stall struct {
	Log segment.LogID
	// For is the time since the first such round in a row, and Cause is what stopped the last.
	For   time.Duration
	Cause string
}

// stall is how one worker's rounds over a log have gone since the last good one.
type stall struct {
	since time.Time
	cause error
}

type workerAndLog struct {
	worker worker
	log    segment.LogID
}

// noteOutcome ends a round.
func (r *round) noteOutcome(err error) {
	cl, key := r.cleaner, workerAndLog{r.worker, r.log.ID}
	cl.mu.Lock()
	defer cl.mu.Unlock()
	delete(cl.inUse, r.keysName)
	if err == nil && r.history.stalledFor > 0 {
		err = fmt.Errorf("a segment needs %d bytes, and %w", r.history.stalledFor, errNoRoom)
	}
	switch {
	case err == nil:
		delete(cl.stalls, key)
	case !errors.Is(err, errLater) && !errors.Is(err, fault.ErrDeleted):
		cl.stalls[key] = stall{cmp.Or(cl.stalls[key].since, time.Now()), err}
	}
}

// Stalls lists each stalled log once, the longest stalled first.
func (cl *Cleaner) Stalls() []Stall {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	longest := map[segment.LogID]Stall{}
	for key, st := range cl.stalls {
		if !cl.hasWork(cl.writer.Logs.Get(key.log), key.worker) && !cl.Paused() {
			delete(cl.stalls, key) // Retention or a new setting has ended the need.
		} else if lasted := time.Since(st.since); lasted >= longest[key.log].For {
			longest[key.log] = Stall{Log: key.log, For: lasted, Cause: st.cause.Error()}
		}
	}
	return slices.SortedFunc(maps.Values(longest), func(a, b Stall) int {
		return cmp.Or(cmp.Compare(b.For, a.For), cmp.Compare(a.Log, b.Log))
	})
}

// hasWork reports whether a log has a round under way or due, or would have but for a lack of room.
func (cl *Cleaner) hasWork(l *writer.Log, worker worker) bool {
	if l == nil {
		return false
	}
	l.Lock()
	defer l.Unlock()
	r := cl.scope(l, worker, cl.dir.Clock.Read())
	if r == nil {
		return cl.inUse[keysName(l.ID)] || cl.inUse[keysName(l.ID)+localSuffix]
	}
	r.lastResort = r.urgent && cl.space.Now().Full
	return r.due() || r.history.stalledFor > 0 && r.stalled()
}
