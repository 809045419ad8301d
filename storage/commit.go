package storage

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/storage/internal/filecache"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/tail"
)

// Seq numbers commits. They become durable in order.
type Seq uint64

const (
	commitHeaderBytes = 8
	maxInFlight       = 4
	// A commit starts beside others only if it has overlapBytes to write. Small
	// ones cost the disk a flush each, and gain more from waiting for company.
	overlapBytes = 256 << 10
)

// commit is a journal record in the making, and the runs that it names.
type commit struct {
	store *Store
	time  int64
	steps []step
	// journalBytes bounds the record's entries; appendedBytes counts batches.
	journalBytes, appendedBytes int64
	wanted, hurried             bool
	deadline                    time.Time

	seq       Seq
	buffer    memory.Region
	ops       []*vfs.Op // those past the length are kept for reuse
	pins      tail.Pins
	remaining int
	diskFull  bool // one of its writes has met that
}

// step is an encoded entry, or else an append.
type step struct {
	entry    []byte
	segment  *segment
	span     span
	frontier frontier
	headers  uint32 // the checksum of its batches' headers
	file     *filecache.File
}

// commits is the pipeline from the pending commit to the durable ones.
type commits struct {
	pending  *commit
	inFlight []*commit
	spare    []*commit
	all      []*commit
	waiters  []waiting
	timer    *time.Timer
	// unvouched is the last commit with entries, until a later record says that it is durable.
	unvouched Seq
	// wideWaiters have first claim on the next commit.
	wideWaiters int
}

func (c *commit) begin(now int64) {
	if len(c.steps) == 0 {
		c.time = now
	}
}

func (s *Store) newCommit() *commit {
	if last := len(s.commits.spare) - 1; last >= 0 {
		c := s.commits.spare[last]
		s.commits.spare = s.commits.spare[:last]
		return c
	}
	c := &commit{store: s}
	s.commits.all = append(s.commits.all, c)
	return c
}

func (cs *commits) close() {
	if cs.timer != nil {
		cs.timer.Stop()
	}
	for _, c := range cs.all {
		c.buffer.Unmap()
		for _, st := range c.steps {
			if st.file != nil {
				st.file.Release()
			}
		}
	}
}

func (s *Store) pendingSeq() Seq { return Seq(s.journal.Head().Seq) + 1 }

// lastSeq is the commit that holds the latest change.
func (s *Store) lastSeq() Seq {
	if len(s.commits.pending.steps) == 0 {
		return s.pendingSeq() - 1
	}
	return s.pendingSeq()
}

// commitWithin has the pending commit start no later than after the delay. It may release the lock.
func (s *Store) commitWithin(delay time.Duration) {
	c := s.commits.pending
	if len(c.steps) == 0 {
		return
	}
	if delay == 0 {
		c.wanted = true
		s.startCommits()
		return
	}
	if deadline := time.Now().Add(delay); !c.wanted && (c.deadline.IsZero() || deadline.Before(c.deadline)) {
		c.deadline = deadline
		if s.commits.timer == nil {
			s.commits.timer = time.AfterFunc(delay, s.commitOverdue)
		} else {
			s.commits.timer.Reset(delay)
		}
	}
}

func (s *Store) commitOverdue() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if deadline := s.commits.pending.deadline; !deadline.IsZero() && !time.Now().Before(deadline) {
		s.commitWithin(0)
	}
}

// hurryAndWait starts the pending commit as soon as it can, and releases the
// lock until something has changed.
func (s *Store) hurryAndWait() {
	if c := s.commits.pending; len(c.steps) > 0 {
		c.wanted, c.hurried = true, true
	}
	if !s.startCommits() && s.failure == nil {
		s.progress.Wait()
	}
}

// startCommits submits what is due, and reports whether it released the lock to do so.
func (s *Store) startCommits() (started bool) {
	for s.commitDue() {
		c := s.commits.pending
		err := s.sealCommit(c)
		started = true
		ops := c.ops
		s.mu.Unlock()
		if err != nil {
			s.fail(err)
		} else {
			s.fs.Submit(ops...)
		}
		s.mu.Lock()
	}
	return started
}

func (s *Store) commitDue() bool {
	c, inFlight := s.commits.pending, len(s.commits.inFlight)
	return c.wanted && s.failure == nil &&
		(inFlight == 0 || inFlight < maxInFlight && (c.hurried || c.appendedBytes >= overlapBytes)) &&
		!s.journal.Zeroing(int(commitHeaderBytes+c.journalBytes))
}

// sealCommit turns the pending commit into writes, and opens the next.
func (s *Store) sealCommit(c *commit) error {
	if err := c.checkTails(); err != nil {
		return err
	}
	if size := s.journal.RecordSize(int(commitHeaderBytes + max(c.journalBytes, s.recordBytes))); size != len(c.buffer) {
		c.buffer.Unmap()
		var err error
		if c.buffer, err = memory.Map(size); err != nil {
			return err
		}
	}
	c.seq = s.pendingSeq()
	record := kbin.AppendInt64(c.buffer[:journal.HeaderSize], c.time)
	for i := range c.steps {
		if st := &c.steps[i]; st.segment == nil {
			record = append(record, st.entry...)
		} else {
			record = c.appendSpan(record, st)
		}
	}
	if !s.journal.Fits(len(record) - journal.HeaderSize) {
		return fmt.Errorf("a commit of %d bytes has outgrown its room, and would overwrite earlier ones", len(record))
	}
	s.journal.Seal(record, uint64(s.Durable()), func(file vfs.File, offset int64, piece []byte) {
		op := c.addWrite(file, offset)
		op.Buffers = append(op.Buffers, piece)
	})
	c.remaining = len(c.ops)

	s.commits.inFlight = append(s.commits.inFlight, c)
	s.commits.pending = s.newCommit()
	if s.commits.unvouched = 0; len(c.steps) > 0 {
		s.commits.unvouched = c.seq
	}
	s.meters.submitted(c)
	s.changes.bytes += max(int64(s.journal.RecordSize(len(record)-journal.HeaderSize)), c.appendedBytes)
	if s.changes.cutWanted {
		s.cut()
	}
	s.progress.Broadcast()
	return nil
}

func (c *commit) checkTails() error {
	for i := range c.steps {
		if st := &c.steps[i]; st.segment != nil {
			if err := st.segment.checkTail(st.span.from, st.span.to); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *commit) appendSpan(record []byte, st *step) []byte {
	seg, sp := st.segment, st.span
	seg.pending = 0
	checksum := st.headers
	if sp.hasRun() {
		op := c.addWrite(st.file.File, sp.runFrom)
		op.Buffers = seg.tail.Pin(op.Buffers, &c.pins, sp.runFrom, sp.runTo)
		checksum = extendChecksum(checksum, op.Buffers[0][:sp.earlierBytes()])
	}
	record = sp.appendTo(record, seg.log.id, checksum)
	record = seg.tail.AppendTo(record, sp.from, sp.headEnd())
	return seg.tail.AppendTo(record, sp.runTo, sp.to)
}

func (c *commit) addWrite(file vfs.File, offset int64) *vfs.Op {
	n := len(c.ops)
	c.ops = slices.Grow(c.ops, 1)[:n+1]
	if c.ops[n] == nil {
		c.ops[n] = &vfs.Op{Kind: vfs.OpWriteDurable, Done: c.written}
	}
	op := c.ops[n]
	op.File, op.Offset, op.Buffers = file, offset, op.Buffers[:0]
	return op
}

// written is called as each of the commit's writes ends, and takes the lock itself.
func (c *commit) written(err error) {
	s := c.store
	full := vfs.DiskFull(err)
	if err != nil && !full {
		s.fail(fmt.Errorf("commit: %w", err))
	}
	s.mu.Lock()
	if c.diskFull = c.diskFull || full; c.diskFull && c.remaining == 1 && s.failure == nil {
		c.diskFull = false
		s.mu.Unlock()
		go c.writeAgain() // which stands in for this last write
		return
	}
	c.remaining--
	// Only here does anything become durable: when a commit and all before it are complete.
	retired := 0
	for _, done := range s.commits.inFlight {
		if done.remaining > 0 {
			break
		}
		s.retire(done)
		retired++
	}
	if retired == 0 {
		s.mu.Unlock()
		return
	}
	s.commits.inFlight = slices.Delete(s.commits.inFlight, 0, retired)
	ready := s.takeReadyWaiters()
	s.progress.Broadcast()
	if s.flushDue() {
		s.wakeFlusher.send()
	}
	s.startCommits() // the disk works on the next while replies leave
	s.mu.Unlock()
	ready.notify()
}

func (s *Store) retire(c *commit) {
	s.pool.Unpin(&c.pins)
	for _, st := range c.steps {
		if st.segment == nil {
			continue
		}
		if s.failure == nil {
			st.segment.advance(st.span, st.frontier)
		}
		if st.file != nil {
			st.file.Release()
		}
		st.segment.release()
	}
	if s.failure == nil {
		s.meters.retired(c)
		s.durable.Store(uint64(c.seq))
	}
	clear(c.steps)
	*c = commit{store: s, steps: c.steps[:0], buffer: c.buffer, ops: c.ops[:0], pins: c.pins}
	s.commits.spare = append(s.commits.spare, c)
}

// advance shows readers a span that has become durable.
func (seg *segment) advance(sp span, f frontier) {
	if sp.hasRun() {
		seg.tail.Wrote(sp.runFrom, sp.runTo)
		seg.lastRun = seg.log.store.pendingSeq() // or one of the few before
	}
	seg.durable = sp.to
	seg.log.show(f)
	seg.log.wakeWatchers()
}
