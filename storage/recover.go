package storage

import (
	"errors"
	"time"

	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/reserve"
	"skerry/storage/internal/tail"
)

// refusedWriteError is a failure of recovery that reading alone would not have met.
type refusedWriteError struct{ error }

func (e refusedWriteError) Unwrap() error { return e.error }

// errOvertaken means that the journal has gone on from a checkpoint which is no longer there.
var errOvertaken = errors.New("the newest checkpoint is missing")

// recoverStore loads the last checkpoint and replays the journal. It starts over when it
// needs more memory, or has to do without writing or without the checkpoint.
func recoverStore(options Options, id identity, readOnly error) (*Store, error) {
	var noCheckpoint error
	for tailBytes := options.TailBytes; ; {
		s := newStore(options, id)
		s.failure = readOnly
		err := s.recover(tailBytes, noCheckpoint)
		if err == nil {
			return s, nil
		}
		_ = s.release() // the first error is the one that matters
		switch {
		case errors.Is(err, errPoolFull):
			tailBytes *= 2
		case (errors.Is(err, checkpoint.ErrLost) || errors.Is(err, errOvertaken)) && noCheckpoint == nil:
			noCheckpoint = err
		case errors.As(err, new(refusedWriteError)) && readOnly == nil:
			readOnly = err
			options.Logger.Error("the disk refuses writes, so the broker serves reads only; restart it once the disk is mended", "error", err)
		default:
			return nil, err
		}
	}
}

func (s *Store) recover(tailBytes int64, noCheckpoint error) (err error) {
	began := time.Now()
	if s.pool, err = tail.NewPool(tailBytes, int(s.block)); err != nil {
		return err
	}
	state, err := s.loadCheckpoint(noCheckpoint != nil)
	if err != nil {
		return err
	}
	if err := s.openJournal(state); err != nil {
		return err
	}
	s.crashed = state.crashed || !state.clean
	if err := s.catchUp(state, noCheckpoint); err != nil {
		return err
	}
	if !s.damage.salvaged {
		if err := s.checkWitness(s.journal.Head()); err != nil {
			return err
		}
	}
	s.Clock().Resume(s.clock.saved, s.clock.lastStamp, s.log)
	s.noteFlawedFiles(noCheckpoint == nil)
	s.durable.Store(s.journal.Head().Seq)
	s.journal.NextBoot()
	s.ids.begin(s.journal.Head().Boot)
	if s.damage.ledger.CatalogInDoubt {
		s.PauseRetention() // for good: the policies that the catalog still knows may be outdated
	}
	if s.failure != nil {
		s.logFound()
		return nil
	}
	// Nothing is served before this: it makes durable all that recovery accepted.
	if err := s.checkpoint(false); errors.Is(err, reserve.ErrSpent) {
		// The journal is synced, so what it holds can be served meanwhile.
		s.space.unborn = true
		s.logFound()
		return s.fed(err)
	} else if err != nil {
		return refusedWriteError{err}
	}
	if s.damage.salvaged {
		s.report("set aside the files that no log has", s.reserve.Guard(true, s.setStraysAside))
	}
	if s.logFound(); state.clean {
		return nil
	}
	s.log.Info("recovered from an unclean stop", "commits", s.journal.Head().Seq-state.journal.Seq, "took", time.Since(began).Round(time.Millisecond))
	return s.replacePool()
}

// catchUp brings the logs from the checkpoint to the journal's end.
func (s *Store) catchUp(state storeState, noCheckpoint error) error {
	if noCheckpoint != nil {
		return s.rebuild(noCheckpoint)
	}
	if overtaken, err := s.journal.Overtaken(); err != nil {
		return err
	} else if overtaken {
		return errOvertaken
	}
	if state.clean {
		return nil
	}
	err := s.replay()
	if errors.Is(err, journal.ErrDamaged) {
		return s.salvage(err)
	}
	if s.journal.Head().Seq == state.journal.Seq {
		s.damage.scrubbed = s.anyScrubPlace() // an idle store takes no checkpoint that would keep its place
	}
	return err
}

func (s *Store) loadCheckpoint(ignore bool) (storeState, error) {
	series, last, err := checkpoint.Open(s.fs, s.identity.JournalSalt)
	s.checkpoints, s.commits.pending = series, s.newCommit()
	if ignore && series != nil {
		series.Restart()
		return storeState{}, nil
	}
	if err != nil {
		return storeState{}, err
	}
	if err := s.loadLogs(last.Records); err != nil {
		return storeState{}, err
	}
	state, err := decodeStoreState(last.Store)
	s.checkpointed = Seq(state.journal.Seq)
	s.graves, s.tier.note, s.clock.saved = state.graves, state.note, state.clock
	s.damage.ledger, s.damage.scrubbed = state.ledger, state.scrubbed
	s.producers.departed = state.departed
	return state, err
}

// noteFlawedFiles reports the damage that has cost nothing.
func (s *Store) noteFlawedFiles(checkpointed bool) {
	const copied = "The file was damaged or missing. Its second copy is sound."
	// A crash may have come before the copy was first made.
	if name := s.identity.flawed; name == identityFile || name != "" && s.journal.Head().Seq > 0 {
		s.found(Damage{File: name, What: copied, Repaired: true, Kept: s.keepFile(name)})
	}
	for _, name := range s.checkpoints.Flawed() {
		if kept := s.keepFile(name); checkpointed {
			s.found(Damage{File: name, What: copied, Repaired: true, Kept: kept})
		}
	}
	if names := s.journal.Wiped(); len(names) > 0 && !s.damage.salvaged {
		s.found(Damage{File: names[0], What: "The file was missing, cut short, wiped or another directory's. It held nothing that is still needed.", Repaired: true})
	}
}

func (s *Store) openJournal(state storeState) (err error) {
	if s.failure != nil {
		s.journal, err = journal.Open(s.fs, s.identity.layout(), state.journal, 0)
		return err
	}
	// A killed process leaves writes that can be read but are not durable yet.
	names := []string{".", checkpoint.Dir}
	if err := s.fs.Mkdir(checkpoint.Dir); err != nil {
		return refusedWriteError{err}
	}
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
