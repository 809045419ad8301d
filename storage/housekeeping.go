package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/internal/base/retry"
)

const (
	tickInterval = time.Second
	// checkpointInterval bounds how long a quiet partition's records stay only in the journal.
	checkpointInterval = time.Minute
	// idleInterval is how long unused files stay open, and written tails stay in memory.
	idleInterval = 30 * time.Second
	zeroBytes    = 1 << 20
)

// runHousekeeping does what depends on the passing of time. On an idle store, none of it writes.
func (s *Store) runHousekeeping(ctx context.Context) {
	ticks, idle := time.NewTicker(s.options.Tick), time.NewTicker(idleInterval)
	var seen Seq
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
			seen = s.tick(seen)
			s.readAhead.endIdle()
		case <-idle.C:
			s.files.CloseUnused()
			s.reserve.Check()
			s.releaseIdleTails()
		case <-s.schedule.retention.C:
			s.report("apply retention", s.applyRetention(s.Clock().Now()))
		case <-s.schedule.producers.C:
			s.mu.Lock()
			s.producers.expireAll(s.logs, staleAfter(s, s.Clock().Now(), s.options.ProducerExpiry))
			s.mu.Unlock()
		}
	}
}

// runRemoval has a goroutine to itself, as removing thousands of files can take seconds.
func (s *Store) runRemoval(ctx context.Context) {
	for ticks := time.NewTicker(s.options.Tick); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		case <-s.wakeRemoval:
		}
		s.report("remove obsolete files", errors.Join(s.removeEarly(), s.removeGraves()))
	}
}

func (s *Store) report(task string, err error) {
	if err != nil && s.Err() == nil {
		s.log.Warn("cannot "+task+"; it will be tried again", "error", err)
	}
}

// tick takes the lock itself. Seen is the last commit as of the previous tick, and it returns the next such.
func (s *Store) tick(seen Seq) Seq {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saveClock()
	if s.changes.urgent || s.space.starved || len(s.changes.logs) > 0 && time.Since(s.changes.since) >= checkpointInterval {
		s.hurryCheckpoint()
	}
	// Damage to the last record looks like a torn write, until an empty one after it says otherwise.
	if seen != 0 && s.commits.unvouched == seen && s.Durable() == seen && s.lastSeq() == seen && s.journal.Fits(commitHeaderBytes) {
		s.commits.pending.wanted = true
		s.startCommits()
	}
	return s.lastSeq()
}

// residentTails is the segments that a checkpoint has written, and whose tails may still be in memory.
type residentTails map[*segment]struct{}

// release drops the written tails of logs that have not changed since the last call, and reports whether there were any.
func (r residentTails) release() (released bool) {
	for seg := range r {
		t := &seg.tail
		if seg.log.lastSeq == seg.log.sweptSeq && !seg.buried && t.Start() < t.Size() && t.Written() == t.Size() {
			t.Drop()
			released = true
		}
		if seg.buried || t.Start() == t.Size() {
			delete(r, seg)
		}
	}
	for seg := range r {
		seg.log.sweptSeq = seg.log.lastSeq
	}
	return released
}

func (s *Store) releaseIdleTails() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tails.release() {
		s.pool.Shrink()
	}
	if len(s.tails) == 0 {
		s.tails = residentTails{} // a map keeps the size that it once had
	}
}

// prepareJournal fills a new journal with zeros in the background, so that its first start does not wait.
func (s *Store) prepareJournal(ctx context.Context) {
	for pause := tickInterval / 4; ; pause = s.options.Tick {
		if retry.Sleep(ctx, pause) != nil || !s.zeroJournal(ctx) {
			return
		}
	}
}

// zeroJournal writes the zeros that are due, and reports whether more may come. It takes the lock itself.
func (s *Store) zeroJournal(ctx context.Context) bool {
	zeros, err := memory.Map(int(s.floor(min(zeroBytes, s.recordBytes))))
	if err != nil {
		return false // commits are merely slower on the first lap
	}
	defer zeros.Unmap()
	s.mu.Lock()
	defer s.mu.Unlock()
	for ctx.Err() == nil && s.failure == nil && !s.space.unborn {
		ops := s.journal.BeginZeros(zeros)
		if ops == nil {
			return s.journal.FirstLap()
		}
		_ = s.unlocked(func() error {
			// The zeros only save time, so they may be left out where copy-on-write finds no room for them.
			if err := vfs.Do(s.fs, ops...); err != nil && !vfs.DiskFull(err) {
				s.fail(fmt.Errorf("prepare the journal: %w", err))
			}
			return nil
		})
		s.journal.EndZeros()
		s.startCommits()
	}
	return false
}
