package storage

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/workspace"
)

const (
	// The store tries to keep this share of its capacity free, up to maxHeadroom.
	headroomShare, maxHeadroom = 16, 128 << 20
	// Data leaves in whole segments, so none may be more than this share of the capacity.
	segmentShare, minSegmentBytes = 16, 1 << 20
	// A log that drops its oldest records has about dropSegments, if all logs are alike.
	dropSegments, minDropBytes = 8, 256 << 10
	// resumeBytes of room, enough for a large batch, end a shortage.
	resumeBytes = 2 << 20
	// roomPatience is how long appends wait for space that is being freed, before they are refused.
	roomPatience = 5 * time.Second
)

// spaceState is what the store knows of its room. The capacity is the smaller of the volume and the budget.
type spaceState struct {
	// These are measured in each round, and allocations in between are taken off.
	free, unspent int64 // of the volume past the reserve, and of the budget
	leaving       int64 // in files that are about to be removed
	headroom      int64
	// segmentBytes and dropBytes limit the size of segments. Compaction reads the first without the lock.
	segmentBytes atomic.Int64
	dropBytes    int64

	rounds     uint64
	hopeless   bool      // the last round left too little room, and no more is on its way
	wanted     int64     // the largest allocation that has failed since then
	shortSince time.Time // when one first failed, if none has succeeded since
	full       bool      // appends have been refused, and there is still little room

	// starved means that even the reserve had too little for a checkpoint or for writing tails.
	starved bool
	// unborn means that this run's first checkpoint is one of those. Nothing may be committed before it.
	unborn     bool
	unfinished *cut

	logs      logSpace
	reclaimed lastReclaim
	eviction  eviction
	counts    SpaceCounts
	wake      signal
	workspace workspace.Workspace
	stalls    map[laneOfLog]stall // of compaction
}

// room is what producers may take.
func (sp *spaceState) room() int64 { return min(sp.free-sp.workspace.Unused(), sp.unspent) }

// allowance is room, but leaves it to the volume to say that it is full if nothing is kept on it.
func (sp *spaceState) allowance() int64 {
	if sp.workspace.Active() {
		return sp.room()
	}
	return sp.unspent
}

// short reports whether the disk is nearly full, even without the files that are about to be removed.
func (sp *spaceState) short() bool { return sp.room()+sp.leaving < sp.headroom }

// SpaceCounts is what a shortage of space has cost since the store was opened.
type SpaceCounts struct {
	// Refusals are of appends. EvictedBytes were local copies of what the second tier holds.
	Refusals, EvictedBytes                      uint64
	DroppedRanges, DroppedRecords, DroppedBytes uint64
}

// SpaceStatus is how the store stands for disk space.
type SpaceStatus struct {
	SpaceCounts
	// UsedBytes is what counts against BudgetBytes, which is 0 if there is none.
	UsedBytes, BudgetBytes int64
	// ReserveBytes is what is left of the reserve, which has ReserveSizeBytes when it is whole.
	ReserveBytes, ReserveSizeBytes int64
	// Full means that producers are being refused, and Starved that checkpoints are waiting too.
	Full, Starved bool
}

// SpaceStatus returns the present figures.
func (s *Store) SpaceStatus() SpaceStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	used, _ := s.usage()
	return SpaceStatus{
		SpaceCounts: s.space.counts, UsedBytes: used, BudgetBytes: s.options.DiskBudget, Full: s.space.full, Starved: s.space.starved,
		ReserveBytes: max(s.reserve.Size()-s.reserve.Lacking(), 0), ReserveSizeBytes: s.reserve.Size(),
	}
}

// Space returns the volume's size and the bytes that producers may take, or those of the budget where they are less.
func (s *Store) Space() (total, free int64, err error) {
	total, free, err = s.fs.Space()
	s.mu.Lock()
	defer s.mu.Unlock()
	free = max(free-s.space.workspace.Unused(), 0)
	if budget := s.options.DiskBudget; budget > 0 {
		total, free = min(total, budget), min(free, max(s.space.unspent, 0))
	}
	return total, free, err
}

// usage estimates the size of the data directory, and the part of it that is about to be removed.
func (s *Store) usage() (used, leaving int64) {
	for _, g := range s.graves {
		for _, seg := range g.segments {
			if g.base == wholeLog || g.generation == seg.generation {
				leaving += seg.footprint()
			}
		}
	}
	return s.identity.JournalBytes + s.reserve.Size() + s.space.workspace.Borrowed() + leaving + s.space.logs.bytes(), leaving
}

// logSpace sums up the disk space of all logs, and looks only at those that have changed.
type logSpace struct {
	total     int64
	uncounted []*Log
}

// note follows whatever may change the footprint of a log's segments.
func (ls *logSpace) note(l *Log) {
	if !l.uncounted {
		l.uncounted, ls.uncounted = true, append(ls.uncounted, l)
	}
}

func (ls *logSpace) bytes() int64 {
	for _, l := range ls.uncounted {
		var bytes int64
		if !l.deleted {
			bytes = l.store.block // its directory
			for _, seg := range l.segments {
				bytes += seg.footprint()
			}
		}
		ls.total += bytes - l.counted.diskBytes
		l.counted.diskBytes, l.uncounted = bytes, false
	}
	ls.uncounted = nil
	return ls.total
}

// footprint is the disk space that the segment's files take.
func (seg *segment) footprint() int64 {
	if seg.remote {
		return 0
	}
	s, data := seg.log.store, seg.size()
	if !seg.settled {
		data = max(data, seg.fileBytes)
	}
	return s.ceil(data) + s.ceil(seg.spared) + s.ceil(seg.index.FileBytes()) + s.ceil(seg.aborts.FileBytes())
}

// measure takes stock. It releases the lock meanwhile.
func (s *Store) measure() error {
	sp := &s.space
	// In this order, a file that is just being removed counts twice, and so causes no loss of data.
	_, leaving := s.usage()
	var total, free int64
	if err := s.unlocked(func() (err error) { total, free, err = s.fs.Space(); return err }); err != nil {
		return err
	}
	sp.free, sp.unspent, sp.leaving = free-s.reserve.Lacking(), math.MaxInt64/2, leaving
	if budget := s.options.DiskBudget; budget > 0 {
		used, _ := s.usage()
		total, sp.unspent = min(total, budget), budget-used
	}
	sp.headroom = min(total/headroomShare, maxHeadroom)
	sp.segmentBytes.Store(max(total/segmentShare, minSegmentBytes))
	sp.dropBytes = max(total/dropSegments/int64(len(s.logs)+1), minDropBytes)
	return nil
}

// measureFiles learns what earlier runs have allocated ahead, which only a budget needs to know. It releases the lock meanwhile.
func (s *Store) measureFiles() {
	var segments []*segment
	for _, l := range s.logs {
		if seg := l.active(); seg.fileBytes == 0 && seg.size() > 0 {
			segments = append(segments, seg)
		}
	}
	for _, seg := range segments {
		var size int64
		_ = s.unlocked(func() (err error) { // a file that cannot be read counts with its records alone
			size, err = vfs.FileSize(s.fs, seg.name)
			return err
		})
		seg.fileBytes = max(seg.fileBytes, size)
		s.space.logs.note(seg.log)
	}
}

// runSpace keeps the reserve whole and some room free. On a store with room, it writes nothing.
func (s *Store) runSpace(ctx context.Context) {
	measuredFiles := false
	for ticks := time.NewTicker(s.options.Tick); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		case <-s.space.wake:
		}
		if s.Err() != nil {
			continue
		}
		_ = s.reserve.Hold() // the next append reports a failure
		s.mu.Lock()
		if s.options.DiskBudget > 0 && !measuredFiles {
			s.measureFiles()
			measuredFiles = true
		}
		err := s.keepRoom()
		s.mu.Unlock()
		if !errors.Is(err, errDiskFull) {
			s.report("make room on the disk", err)
		}
	}
}

// keepRoom is one round. It releases the lock meanwhile.
func (s *Store) keepRoom() error {
	sp := &s.space
	wanted := sp.wanted
	sp.wanted = 0
	err := cmp.Or(s.raiseOwedEpochs(), s.measure())
	goal := max(sp.headroom, wanted)
	if err == nil && sp.room() < 2*goal+sp.workspace.Wanted && (wanted > 0 || sp.reclaimed.due(s, goal)) {
		if err = s.reclaim(goal); sp.short() && sp.workspace.Active() {
			s.cleaner.wake[localLane].send()
		}
	}
	if sp.full && wanted == 0 && !sp.starved && sp.room() >= min(sp.headroom/2, resumeBytes) {
		sp.full = false
		s.log.Info("the disk has room again, and producers are served", "free_bytes", sp.room())
	}
	sp.hopeless = sp.room() < goal && sp.leaving == 0
	sp.rounds++
	s.progress.Broadcast()
	return err
}

// lastReclaim is how things stood when the logs were last searched for space.
type lastReclaim struct {
	round uint64
	seq   Seq
	room  int64
}

// due spares a nearly full store a look at thousands of logs in each round, while nothing changes.
func (last *lastReclaim) due(s *Store, goal int64) bool {
	const logsPerRound = 500
	now := lastReclaim{s.space.rounds, s.lastSeq(), s.space.room()}
	if now.seq == last.seq && now.room > last.room-goal/16 && now.round-last.round < uint64(len(s.logs)/logsPerRound) {
		return false
	}
	*last = now
	return true
}

// awaitRoom follows an allocation that failed. It returns nil once that is worth trying again, and may release the lock.
func (s *Store) awaitRoom(bytes int64) error {
	sp := &s.space
	if sp.wanted = max(sp.wanted, bytes); sp.shortSince.IsZero() {
		sp.shortSince, sp.hopeless = time.Now(), false
		sp.wake.send()
	}
	if sp.hopeless || sp.starved || time.Since(sp.shortSince) > roomPatience {
		return s.refuseForSpace()
	}
	for round := sp.rounds; sp.rounds == round && s.failure == nil; {
		s.progress.Wait()
	}
	return nil
}

func (s *Store) refuseForSpace() error {
	sp := &s.space
	sp.counts.Refusals++
	if !sp.full {
		sp.full = true
		s.log.Warn("the disk is full: producers are refused until there is room, while consumers and deletions go on",
			"volume_free_bytes", max(sp.free, 0), "at_disk_budget", sp.unspent < sp.free)
	}
	return errDiskFull
}

// journalBytesFor sizes a new journal so that a small volume or budget is left mostly to records.
func journalBytesFor(options Options) int64 {
	const largest, smallest, share = 256 << 20, 16 << 20, 8
	total, free, err := options.FS.Space()
	if err != nil {
		return largest
	}
	size := int64(largest)
	for size > smallest && (size > min(total, cmp.Or(options.DiskBudget, total))/share || size > free/2) {
		size /= 2
	}
	return size
}
