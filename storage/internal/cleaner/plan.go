package cleaner

import (
	"cmp"
	"skerry/internal/base/clock"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/space"
	"skerry/storage/internal/writer"
	"slices"
	"time"
)

const (
	// On a disk that is nearly full, a log is compacted once this share of it is dirty, whatever its own ratio.
	urgentDirtyRatio = 1.0 / 8
	// On a full disk, any dirty record counts, but only once in lastResortInterval, which spares the flash.
	lastResortInterval = 10 * time.Minute
	// An active segment is sealed to free the disk from urgentSealBlocks on.
	urgentSealBlocks = 4
)

// history is what the cleaner remembers of a log between rounds, under its own lock. None of it is stored.
type history struct {
	// unfinished means that the last round ended early.
	unfinished bool
	// localTo is the offset below which the rounds over the log's local end have seen every key.
	localTo    int64
	lastResort time.Time
	// The last round over the offsets below stalledAt left a segment that needs stalledFor bytes.
	stalledAt, stalledFor int64
	// tooLittleForKeys is the free space that was too little for the log's sorted keys.
	tooLittleForKeys int64
}

// plan returns the round that a log is due from a worker, if any. Stamp is the present.
func (cl *Cleaner) plan(l *writer.Log, worker worker, stamp int64) (*round, error) {
	now := cl.dir.Clock.At(stamp)
	r, toSeal := cl.decide(l, worker, now, true)
	if toSeal != nil {
		if err := cl.writer.Seal(l, writer.Seal{Segment: toSeal, Now: stamp}); err != nil {
			return nil, err
		}
		cl.writer.CommitNow()
		if r.urgent {
			cl.writer.RequestCheckpoint()
			return nil, nil // The round comes once that segment is final.
		}
		r, _ = cl.decide(l, worker, now, false)
	}
	if r != nil {
		r.lastBatches = cl.writer.Producers.LastBatches(l)
	}
	return r, nil
}

// decide begins a round if one is due. With maySeal, it may instead return an active segment to seal first.
func (cl *Cleaner) decide(l *writer.Log, worker worker, now clock.Reading, maySeal bool) (*round, *segment.Segment) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	l.Lock()
	defer l.Unlock()
	r := cl.scope(l, worker, now)
	if r != nil && maySeal && r.wantsSeal() {
		return r, l.Active()
	}
	if r == nil || !r.due() {
		return nil, nil
	}
	if r.lastResort {
		r.history.lastResort = time.Now()
	}
	r.tooLittleForKeys = r.history.tooLittleForKeys
	cl.inUse[r.keysName] = true
	return r, nil
}

// scope says which offsets a round would cover. It and the methods below need the cleaner's and the log's locks.
func (cl *Cleaner) scope(l *writer.Log, worker worker, now clock.Reading) *round {
	room := cl.space.Now()
	urgent, remote := worker == localWorker && room.Short(), l.HasRemote()
	othersJob := worker == remoteWorker && !remote || worker == localWorker && remote && !urgent
	if l.Deleted || !l.Config.Compact || othersJob {
		return nil
	}
	h := cmp.Or(cl.history[l.ID], new(history))
	cl.history[l.ID] = h
	r := &round{
		cleaner: cl, log: l, worker: worker, history: h, config: *l.Config, now: now,
		urgent: urgent, lastResort: urgent && room.Full && time.Since(h.lastResort) >= lastResortInterval,
		from: l.Segments[0].Base, dirtyFrom: max(l.CleanedTo, l.Partition.Start), purgeBelow: cl.heldFrom(l, false),
		keysName: keysName(l.ID), losses: cl.writer.Damage.Ledger().Losses, epoch: int64(l.Epoch()),
	}
	if worker == localWorker && remote {
		// The uplink may be down, so this round takes only what follows the last remote segment.
		for i, seg := range l.Segments[1:] {
			if l.Segments[i].Remote {
				r.from = seg.Base
			}
		}
		r.localOnly, r.keysName = true, r.keysName+localSuffix
		r.dirtyFrom = max(r.dirtyFrom, r.from, h.localTo)
	}
	if cl.inUse[r.keysName] {
		return nil
	}
	stop := slices.IndexFunc(l.Segments, func(seg *segment.Segment) bool { return !seg.Final || !r.mayTake(seg) })
	r.end = l.Segments[stop].Base
	return r
}

// mayTake reports whether transactions, holds and the least lag let go of a segment.
func (r *round) mayTake(seg *segment.Segment) bool {
	l, lag := r.log, r.config.MinCompactionLagMillis
	held := r.cleaner.heldFrom(l, r.urgent)
	return seg.End() <= min(l.Visible.Stable, held) && (lag <= 0 || seg.Index.Age(r.now) >= lag)
}

// sizes returns the bytes in the round's scope that earlier rounds have and have not seen.
func (r *round) sizes() (clean, dirty int64) {
	for _, seg := range r.log.SegmentsFrom(r.from) {
		switch {
		case seg.Base >= r.end:
			return clean, dirty
		case seg.End() <= r.dirtyFrom:
			clean += seg.Size()
		default:
			dirty += seg.Size()
		}
	}
	return clean, dirty
}

func (r *round) dirtyEnough(clean, dirty int64) bool {
	ratio := r.config.MinDirtyRatio
	if r.lastResort {
		ratio = 0
	} else if r.urgent {
		ratio = min(ratio, urgentDirtyRatio)
	}
	return float64(dirty) > ratio*float64(clean+dirty)
}

// wantsSeal reports whether the active segment has waited too long, or holds room that the disk needs.
func (r *round) wantsSeal() bool {
	seg := r.log.Active()
	if r.overdue(seg) {
		return true
	}
	if !r.urgent || r.end < seg.Base || seg.Size() < urgentSealBlocks*r.log.Dir.BlockBytes() || !r.mayTake(seg) {
		return false
	}
	// Sealed segments go first, since they may free enough.
	clean, dirty := r.sizes()
	return !r.dirtyEnough(clean, dirty) && r.dirtyEnough(clean, dirty+seg.Size())
}

// stalled reports whether the round would only meet the same lack of room as the last one.
func (r *round) stalled() bool {
	return r.end == r.history.stalledAt && r.cleaner.mostRoom(r.cleaner.space.Now()) < r.history.stalledFor
}

func (r *round) due() bool {
	if r.end <= r.from || r.stalled() {
		return false
	}
	if r.dirtyEnough(r.sizes()) || r.history.unfinished && r.dirtyFrom < r.end {
		return true
	}
	if r.localOnly {
		return false
	}
	var begun bool
	r.cleaner.space.Update(func(s *space.State) { _, begun = s.Workspace.KeyBytes(r.keysName) })
	return begun || slices.ContainsFunc(r.log.Segments, func(seg *segment.Segment) bool {
		purgeable := seg.DeleteHorizon != 0 && seg.End() <= r.purgeBelow &&
			r.now.Reached(seg.DeleteHorizon, r.config.DeleteRetentionMillis)
		return seg.Base < r.end && (purgeable || seg.End() > r.dirtyFrom && r.overdue(seg))
	})
}

// overdue reports whether a segment's first record has waited for longer than compaction may lag.
func (r *round) overdue(seg *segment.Segment) bool {
	lag := r.config.MaxCompactionLagMillis
	return lag > 0 && seg.Size() > 0 && r.now.RecordAge(seg.FirstTimestamp, seg.FirstAppend) > lag
}
