package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"skerry/internal/base/clock"
)

const (
	// On a disk that is nearly full, a log is compacted once this share of it is dirty, whatever its own ratio.
	urgentDirtyRatio = 1.0 / 8
	// On a full one, any dirty record counts, but only once in lastResortInterval, which spares the flash.
	lastResortInterval = 10 * time.Minute
	// An active segment is sealed to free the disk from urgentSealBlocks on.
	urgentSealBlocks = 4
)

// lane is a goroutine that compacts one log at a time. There are three, so that the
// broker's own logs wait for no topic, and nothing on the disk waits for the uplink.
type lane int

const (
	internalLane lane = iota
	localLane
	remoteLane
	laneCount
)

// cleaner decides which logs to compact, and when. The store's lock guards its state.
type cleaner struct {
	store *Store
	wake  [laneCount]signal
	logs  map[LogID]*cleanedLog
	// busy has the segments that a round is reading or replacing. They stay on the disk, and no other round takes them.
	busy map[*segment]bool
	// inUse has the files of sorted keys whose rounds are under way.
	inUse map[string]bool
	// yielding has the names of the holds that HoldLatest has set.
	yielding   map[string]bool
	findingOld sync.Once
}

// cleanedLog is what the cleaner remembers of a log between rounds. None of it is stored.
type cleanedLog struct {
	unfinished bool  // its last round ended early
	localTo    int64 // rounds over its local end have seen every key below this offset
	lastResort time.Time
	// The last round over the offsets below stalledAt left a segment that needs stalledFor bytes.
	stalledAt, stalledFor int64
	// crampedAt is the free space that was too little for its sorted keys.
	crampedAt int64
}

func newCleaner(s *Store) *cleaner {
	return &cleaner{
		store: s, wake: [laneCount]signal{s.wakeCleaner, newSignal(), newSignal()},
		logs: map[LogID]*cleanedLog{}, busy: map[*segment]bool{}, inUse: map[string]bool{}, yielding: map[string]bool{},
	}
}

func (cl *cleaner) start(ctx context.Context) {
	s := cl.store
	for lane := range laneCount {
		if lane != remoteLane || s.options.Remote != nil {
			s.background.Go(func() { cl.run(ctx, lane) })
		}
	}
}

func (cl *cleaner) run(ctx context.Context, lane lane) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-cl.store.schedule.cleaners[lane].C:
		case <-cl.wake[lane]:
		}
		if err := cl.clean(ctx, lane); ctx.Err() == nil {
			cl.store.report("compact a log", err)
		}
	}
}

// clean gives a round to each of a lane's logs that is due. It does I/O.
func (cl *cleaner) clean(ctx context.Context, lane lane) (failures error) {
	s := cl.store
	if s.retentionPauses.Load() > 0 || s.Err() != nil {
		return nil
	}
	cl.findingOld.Do(cl.findKeyFiles)
	if lane == localLane {
		failures = cl.removeStrayKeyFiles()
	}
	for _, l := range cl.logsOf(lane) {
		c, err := cl.plan(l, lane, s.Clock().Now())
		if c != nil {
			err = c.run(ctx)
		}
		if err != nil && !errors.Is(err, errDeleted) && !errors.Is(err, errLater) {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", l.id.dir(), err))
		}
	}
	return failures
}

// logsOf also fits the workspace to the segments that there are now. It takes the lock itself.
func (cl *cleaner) logsOf(lane lane) (logs []*Log) {
	s := cl.store
	s.mu.Lock()
	defer s.mu.Unlock()
	var largest int64
	for _, l := range s.compacted {
		if l.config.Internal != (lane == internalLane) {
			continue
		}
		logs = append(logs, l)
		for _, seg := range l.segments {
			largest = max(largest, seg.footprint())
		}
	}
	if lane == localLane {
		s.space.workspace.Fit(min(largest, s.space.segmentBytes.Load()))
	}
	return logs
}

// plan returns the round that a log is due in a lane, if any. It takes the lock itself.
func (cl *cleaner) plan(l *Log, lane lane, stamp int64) (*compaction, error) {
	s := cl.store
	now := s.Clock().At(stamp)
	s.mu.Lock()
	defer s.mu.Unlock()
	c := cl.scope(l, lane, now)
	if c != nil && c.wantsSeal() {
		if err := s.seal(l.active(), stamp); err != nil {
			return nil, err
		}
		s.commitWithin(0)
		if c.urgent {
			s.hurryCheckpoint()
			return nil, nil // the round comes once that segment has settled
		}
		c = cl.scope(l, lane, now)
	}
	if c == nil || !c.due() {
		return nil, nil
	}
	if c.lastResort {
		c.state.lastResort = time.Now()
	}
	c.lastBatches = map[int64]int64{}
	for id, p := range l.producers.All() {
		c.lastBatches[id] = p.Last().Offset
	}
	cl.inUse[c.keysName] = true
	return c, nil
}

// scope says which offsets a round would cover.
func (cl *cleaner) scope(l *Log, lane lane, now clock.Reading) *compaction {
	s, sp := cl.store, &cl.store.space
	urgent, remote := lane == localLane && sp.short(), l.hasRemote()
	if l.deleted || !l.config.Compact || lane == remoteLane && !remote || lane == localLane && remote && !urgent {
		return nil
	}
	state := cmp.Or(cl.logs[l.id], new(cleanedLog))
	cl.logs[l.id] = state
	c := &compaction{
		cleaner: cl, log: l, lane: lane, state: state, config: *l.config, now: now,
		urgent: urgent, lastResort: urgent && sp.full && time.Since(state.lastResort) >= lastResortInterval,
		from: l.segments[0].base, dirtyFrom: max(l.cleanedTo, l.start), purgeBelow: l.heldFrom(),
		keysName: keysName(l.id), losses: s.damage.ledger.Losses, epoch: int64(l.epoch()),
	}
	if lane == localLane && remote {
		// The uplink may be down, so this round takes only what follows the last remote segment.
		for i, seg := range l.segments[1:] {
			if l.segments[i].remote {
				c.from = seg.base
			}
		}
		c.localOnly, c.keysName = true, c.keysName+localSuffix
		c.dirtyFrom = max(c.dirtyFrom, c.from, state.localTo)
	}
	if cl.inUse[c.keysName] {
		return nil
	}
	c.end = l.segments[slices.IndexFunc(l.segments, func(seg *segment) bool { return !seg.settled || !c.mayTake(seg) })].base
	return c
}

// mayTake reports whether transactions, holds and the least lag let go of a segment.
func (c *compaction) mayTake(seg *segment) bool {
	l, lag := c.log, c.config.MinCompactionLagMillis
	held := l.heldFrom()
	if c.urgent {
		held = l.firmlyHeldFrom()
	}
	return seg.index.End().Offset <= min(l.stable.Offset, held) && (lag <= 0 || seg.age(c.now) >= lag)
}

// sizes returns the bytes in the round's scope that earlier rounds have and have not seen.
func (c *compaction) sizes() (clean, dirty int64) {
	for _, seg := range c.log.segmentsFrom(c.from) {
		switch {
		case seg.base >= c.end:
			return clean, dirty
		case seg.index.End().Offset <= c.dirtyFrom:
			clean += seg.size()
		default:
			dirty += seg.size()
		}
	}
	return clean, dirty
}

func (c *compaction) dirtyEnough(clean, dirty int64) bool {
	ratio := c.config.MinDirtyRatio
	if c.lastResort {
		ratio = 0
	} else if c.urgent {
		ratio = min(ratio, urgentDirtyRatio)
	}
	return float64(dirty) > ratio*float64(clean+dirty)
}

// wantsSeal reports whether the active segment has waited too long, or holds room that the disk needs.
func (c *compaction) wantsSeal() bool {
	l, seg := c.log, c.log.active()
	if l.overdue(seg, c.now) {
		return true
	}
	if !c.urgent || c.end < seg.base || seg.size() < urgentSealBlocks*l.store.block || !c.mayTake(seg) {
		return false
	}
	// Sealed segments go first, since they may free enough.
	clean, dirty := c.sizes()
	return !c.dirtyEnough(clean, dirty) && c.dirtyEnough(clean, dirty+seg.size())
}

func (c *compaction) due() bool {
	l, state := c.log, c.state
	if c.end <= c.from || c.end == state.stalledAt && c.mostRoom() < state.stalledFor {
		return false
	}
	if c.dirtyEnough(c.sizes()) || state.unfinished && c.dirtyFrom < c.end {
		return true
	}
	if c.localOnly {
		return false
	}
	_, begun := l.store.space.workspace.KeyBytes(c.keysName)
	return begun || slices.ContainsFunc(l.segments, func(seg *segment) bool {
		end := seg.index.End().Offset
		expired := seg.deleteHorizon != 0 && end <= c.purgeBelow && c.now.Reached(seg.deleteHorizon, c.config.DeleteRetentionMillis)
		return seg.base < c.end && (expired || end > c.dirtyFrom && l.overdue(seg, c.now))
	})
}

// overdue reports whether a segment's first record has waited for longer than compaction may lag.
func (l *Log) overdue(seg *segment, now clock.Reading) bool {
	lag := l.config.MaxCompactionLagMillis
	return lag > 0 && seg.size() > 0 && now.RecordAge(seg.firstTimestamp, seg.firstAppend) > lag
}
