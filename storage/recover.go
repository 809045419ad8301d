package storage

import (
	"errors"
	"fmt"
	"time"

	"skerry/internal/vfs"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/tail"
)

// refusedWriteError is a failure of recovery that reading alone would not have met.
type refusedWriteError struct{ error }

func (e refusedWriteError) Unwrap() error { return e.error }

// recoverStore loads the last checkpoint and replays the journal. It starts
// over when it needs more memory, or has to do without writing.
func recoverStore(options Options, id identity) (*Store, error) {
	var readOnly error
	for tailBytes := options.TailBytes; ; {
		s := newStore(options, id)
		s.failure = readOnly
		err := s.recover(tailBytes)
		if err == nil {
			return s, nil
		}
		_ = s.release() // the first error is the one that matters
		switch {
		case errors.Is(err, errPoolFull):
			tailBytes *= 2
		case errors.As(err, new(refusedWriteError)) && readOnly == nil:
			readOnly = err
			options.Logger.Error("the disk refuses writes, so the broker serves reads only; restart it once the disk is mended", "error", err)
		default:
			return nil, err
		}
	}
}

func (s *Store) recover(tailBytes int64) (err error) {
	began := time.Now()
	if s.pool, err = tail.NewPool(tailBytes, int(s.block)); err != nil {
		return err
	}
	state, err := s.loadCheckpoint()
	if err != nil {
		return err
	}
	if err := s.openJournal(state); err != nil {
		return err
	}
	if s.crashed = state.crashed || !state.clean; !state.clean {
		if err := s.replay(); err != nil {
			return err
		}
	}
	s.Clock().Resume(s.clock.saved, s.clock.lastStamp, s.log)
	s.durable.Store(s.journal.Head().Seq)
	s.journal.NextBoot()
	s.lastID.Store(int64(s.journal.Head().Boot) << idBits)
	if s.failure != nil {
		return nil
	}
	// Nothing is served before this: it makes durable all that recovery accepted.
	if err := s.checkpoint(false); errors.Is(err, errNoRoom) {
		// The journal is synced, so what it holds can be served meanwhile.
		s.space.unborn = true
		return s.fed(err)
	} else if err != nil {
		return refusedWriteError{err}
	}
	if state.clean {
		return nil
	}
	s.log.Info("recovered from an unclean stop", "commits", s.journal.Head().Seq-state.journal.Seq, "took", time.Since(began).Round(time.Millisecond))
	return s.replacePool()
}

func (s *Store) loadCheckpoint() (storeState, error) {
	series, last, err := checkpoint.Open(s.fs)
	if err != nil {
		return storeState{}, err
	}
	s.checkpoints, s.commits.pending = series, s.newCommit()
	for id, encoded := range last.Logs {
		l, err := s.decodeLog(LogID(id), encoded)
		if err != nil {
			return storeState{}, fmt.Errorf("log %x in the checkpoint: %w", id, err)
		}
		s.logs[l.id] = l
		s.producers.total += l.producers.Len()
	}
	state, err := decodeStoreState(last.Store)
	s.checkpointed = Seq(state.journal.Seq)
	s.graves, s.tier.note, s.clock.saved = state.graves, state.note, state.clock
	return state, err
}

func (s *Store) openJournal(state storeState) (err error) {
	if s.failure != nil {
		s.journal, err = journal.Open(s.fs, s.identity.layout(), state.journal, 0)
		return err
	}
	// A killed process leaves writes that can be read but are not durable yet.
	names := []string{".", checkpoint.Dir}
	if !state.clean {
		names = append(names, journal.Names()...)
	}
	if s.journal, err = journal.Open(s.fs, s.identity.layout(), state.journal, vfs.Write); err == nil {
		err = s.fs.Sync(names...)
	}
	if err != nil {
		return refusedWriteError{err}
	}
	return nil
}

// replacePool gives back the memory that recovery used.
func (s *Store) replacePool() error {
	pool, err := tail.NewPool(s.options.TailBytes, int(s.block))
	if err != nil {
		return err
	}
	for _, l := range s.logs {
		for _, seg := range l.segments {
			seg.tail.Reset(pool, seg.size())
		}
	}
	s.pool.Close()
	s.pool = pool
	return nil
}
