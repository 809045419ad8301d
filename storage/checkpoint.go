package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/index"
	"skerry/storage/internal/reserve"
	"skerry/storage/internal/transactions"
)

// changes is what has happened since the last checkpoint was cut.
type changes struct {
	logs     []*Log
	segments []*segment
	bytes    int64
	since    time.Time
	urgent   bool // files wait for a checkpoint before they can be removed or compacted
	due      bool
	// forgetful has the logs in which producers have expired. That goes along with a checkpoint, and causes none.
	forgetful map[*Log]bool

	turn        int // the segment that was last written back
	pagesWanted int

	cutWanted bool
	cut       *cut
}

// touch follows every change to what is stored of a log.
func (c *changes) touch(l *Log) {
	l.store.space.logs.note(l)
	l.store.tier.unsent.note(l)
}

// noteLog follows any change to a log but an append.
func (c *changes) noteLog(l *Log) {
	l.reshaped = true
	c.include(l)
}

func (c *changes) include(l *Log) {
	c.touch(l)
	if len(c.logs) == 0 {
		c.since = time.Now()
	}
	if !l.changed {
		l.changed, c.logs = true, append(c.logs, l)
	}
}

func (c *changes) noteForgetful(l *Log) {
	if c.forgetful == nil {
		c.forgetful = map[*Log]bool{}
	}
	c.forgetful[l] = true
	c.touch(l)
}

func (c *changes) noteSegment(seg *segment) {
	if !seg.changed {
		seg.changed, c.segments = true, append(c.segments, seg)
	}
	c.include(seg.log)
	seg.log.reshaped = seg.log.reshaped || seg.sealed
}

// checkpointDue waits longer when many segments have changed, since each then
// costs a write of its own, and its partial block a second place in the journal.
func (s *Store) checkpointDue() bool {
	const blocksPerSegment = 4
	allowance := min(int64(len(s.changes.segments))*blocksPerSegment*s.block, 2*s.checkpointBytes)
	return s.changes.due || s.changes.bytes >= s.checkpointBytes+allowance
}

// hurryCheckpoint has the flusher take one now.
func (s *Store) hurryCheckpoint() {
	s.changes.due = true
	s.wakeFlusher.send()
}

// cut is the store as of one commit, while its checkpoint is being written.
type cut struct {
	state    storeState
	records  []checkpoint.Record
	segments []segmentCut
	spares   []spareCut
}

type segmentCut struct {
	*segment
	index  index.Index
	aborts transactions.Aborts
	sealed bool
	linked bool
}

// cut takes the snapshot. Nothing may be pending, so that the state in memory is that of the last commit.
func (s *Store) cut() {
	c := &cut{
		state: storeState{
			journal: s.journal.Head(), crashed: s.crashed || s.owesEpochs, graves: slices.Clone(s.graves),
			note: s.tier.note, clock: s.Clock().Save(), ledger: s.damage.ledger, scrubbed: s.damage.scrubbed,
			departed: s.producers.departed.Clone(),
		},
		segments: make([]segmentCut, 0, len(s.changes.segments)),
	}
	for _, seg := range s.changes.segments {
		if seg.changed = false; !seg.gone() {
			seg.retain()
			seg.claimed = seg.size()
			c.segments = append(c.segments, segmentCut{seg, seg.index, seg.aborts, seg.sealed, seg.linked})
		}
	}
	c.spares = s.dueSpares()
	s.producers.pack(s.changes.logs)
	for l := range s.changes.forgetful {
		if !l.changed && !l.deleted {
			s.changes.logs = append(s.changes.logs, l)
		}
	}
	changed := logRecords{records: make([]checkpoint.Record, 0, len(s.changes.logs))}
	for _, l := range s.changes.logs {
		l.changed = false
		changed.add(l)
	}
	c.records = changed.records
	s.changes = changes{cut: c}
}

// checkpoint puts everything so far into the segments' files, and then frees the
// journal. It does I/O, on one goroutine at a time. A clean one is the last.
func (s *Store) checkpoint(clean bool) error {
	first, write := !s.booted, s.writeCheckpoint
	if first {
		write = s.firstCheckpoint
	}
	err := write(clean)
	if err == nil && (first || clean) {
		s.writeWitness()
	}
	return err
}

func (s *Store) writeCheckpoint(clean bool) error {
	if c := s.space.unfinished; c != nil {
		if err := s.complete(c); err != nil {
			return err
		}
	}
	c, err := s.takeCut()
	if err != nil {
		return err
	}
	c.state.clean = clean
	return s.complete(c)
}

// complete writes out a cut, or keeps it for later if the disk has no room.
func (s *Store) complete(c *cut) error {
	// A partial block may be rewritten only once its old bytes are durable in the journal.
	err := s.Wait(context.Background(), Seq(c.state.journal.Seq))
	if err == nil {
		err = s.writeTails(c)
	}
	if err == nil {
		err = s.publish(c)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.space.unfinished = nil; errors.Is(err, reserve.ErrSpent) {
		s.space.unfinished = c
		return fmt.Errorf("checkpoint: %w", err)
	}
	for _, sc := range c.segments {
		sc.release()
	}
	for _, spare := range c.spares {
		spare.end()
	}
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	s.published(c)
	return nil
}

func (s *Store) takeCut() (*cut, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.changes.cutWanted = true; s.changes.cutWanted; {
		switch {
		case s.failure != nil:
			s.changes.cutWanted = false
			return nil, s.failure
		case len(s.commits.pending.steps) == 0:
			s.cut()
		default:
			s.hurryAndWait() // sealing the commit takes the cut
		}
	}
	c := s.changes.cut
	s.changes.cut = nil
	return c, nil
}

func (s *Store) writeTails(c *cut) error {
	edges, err := memory.Map(int(flushWrites * s.block))
	if err != nil {
		return err
	}
	defer edges.Unmap()
	s.mu.Lock()
	defer s.mu.Unlock()
	w := segmentWriter{store: s, edges: edges}
	for _, sc := range c.segments {
		w.addBlocks(sc.segment, sc.index.End().Position)
		w.addEdge(sc.segment, sc.index.End().Position)
	}
	return w.finish()
}

// publish completes and syncs the files, and only then writes the checkpoint that relies on them.
func (s *Store) publish(c *cut) error {
	dirs := map[string]bool{}
	names := s.extendSpares(c.spares, dirs)
	for _, sc := range c.segments {
		if err := s.patiently(func() error { return s.completeFiles(sc) }); err != nil {
			return err
		}
		names = append(names, sc.name)
		indexed, aborted := sc.index.Due(sc.sealed) > 0, sc.aborts.Due(sc.sealed) > 0
		if indexed {
			names = append(names, sc.indexName())
		}
		if aborted {
			names = append(names, sc.abortsName())
		}
		if !sc.linked || indexed && sc.index.StoredBytes() == 0 || aborted && sc.aborts.StoredEnd() == 0 {
			dirs[sc.log.id.dir()], dirs[logsDir] = true, true
		}
	}
	names = append(names, slices.Sorted(maps.Keys(dirs))...)
	if err := s.patiently(func() error { return s.fs.Sync(names...) }); err != nil {
		return err
	}
	return s.patiently(func() error {
		return s.reserve.Guard(true, func() error {
			return s.checkpoints.Publish(checkpoint.Checkpoint{Store: c.state.encode(), Records: c.records})
		})
	})
}

// completeFiles cuts a sealed segment to size, and stores the index entries that are due.
func (s *Store) completeFiles(sc segmentCut) error {
	if sc.sealed {
		file, err := s.files.Open(sc.name, writeDirect)
		if errors.Is(err, fs.ErrNotExist) {
			// A lost file must not stop the store. Its zeros fail their checksums.
			if err = s.fs.Mkdir(sc.log.id.dir()); err == nil {
				file, err = s.files.Open(sc.name, writeDirect|vfs.Create)
			}
		}
		if err != nil {
			return err
		}
		defer file.Release()
		if !sc.keepFile {
			// On a copy-on-write filesystem, even this may need room.
			if err := s.reserve.Guard(true, func() error { return file.Truncate(sc.index.End().Position) }); err != nil {
				return err
			}
		}
	}
	if err := s.storeSide(sc.indexName(), &sc.index, sc.index.Due(sc.sealed)); err != nil {
		return err
	}
	return s.storeSide(sc.abortsName(), &sc.aborts, sc.aborts.Due(sc.sealed))
}

func (s *Store) published(c *cut) {
	for _, sc := range c.segments {
		seg := sc.segment
		seg.index.Stored(sc.index.Due(sc.sealed))
		seg.aborts.Stored(sc.aborts.Due(sc.sealed))
		seg.linked, seg.settled = true, sc.sealed
		s.tails[seg] = struct{}{}
		s.space.logs.note(seg.log)
		if sc.sealed && seg.log.config.Internal {
			s.wakeCleaner.send()
		}
	}
	for _, g := range c.state.graves {
		g.published = true
		s.wakeRemoval.send()
	}
	if s.commits.unvouched <= Seq(c.state.journal.Seq) {
		s.commits.unvouched = 0
	}
	s.journal.Free(c.state.journal)
	s.checkpointed = Seq(c.state.journal.Seq)
	s.meters.checkpoints++
	s.progress.Broadcast()
}
