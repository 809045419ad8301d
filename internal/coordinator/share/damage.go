package share

import (
	"context"

	"skerry/internal/coordinator/share/delays"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
	"skerry/storage"
)

// stateAfterSkip returns the state for a queue whose latest record cannot be decoded. It may repeat records, but
// passes over none that the partition has.
//
// The queue starts again from the partition's start, since the skipped record may have been a reset to there. The
// exception is an earlier state whose index is intact: a reset would have deleted that index, and it may hold delayed
// records that retention has removed from the partition.
//
// An index that is not intact is emptied, but the queue keeps its logs. Nothing else would ever trim or delete them.
func (env *queueEnv) stateAfterSkip(p Partition, earlier state) state {
	var start int64
	if log := env.topics.TopicByID(p.TopicID).Partition(p.Index); log != nil {
		start = log.Bounds().Start
	}
	restarted, intact := state{window: window.New(start), levels: earlier.levels}, true
	for _, level := range []uint8{delays.Fresh, delays.Merged} {
		log := env.store.Log(earlier.levels[level])
		if earlier.levels[level] == 0 || log == nil {
			return state{window: restarted.window}
		}
		bounds := log.Bounds()
		restarted.index.EndAtLeast(level, bounds.End)
		intact = intact && bounds.Start <= earlier.floor(level) &&
			earlier.index.EndAtLeast(level, bounds.End) == bounds.End
	}
	if intact {
		return earlier
	}
	return restarted
}

// alignLevels makes a queue's state agree with the logs of its index on where those logs end. They differ only if
// part of the journal has been lost. Entries that a log lacks count as lost.
func (env *queueEnv) alignLevels(s *state) error {
	if env.store.Ledger().SalvagedBoot == 0 || env.store.Err() != nil {
		return nil
	}
	for _, level := range []uint8{delays.Fresh, delays.Merged} {
		id := s.levels[level]
		if id == 0 {
			continue
		}
		if env.store.Log(id) == nil {
			// The queue configures it when it resumes.
			err := env.applyNow(func(change *storage.Change) { change.Create(id, storage.LogConfig{}) })
			if err != nil {
				return err
			}
		}
		log := env.store.Log(id)
		for end := s.index.EndAtLeast(level, log.Bounds().End); log.Bounds().End < end; {
			err := env.applyNow(func(change *storage.Change) {
				change.Append(log, protocol.NewGap(log.Bounds().End, end-1, 0))
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (env *queueEnv) applyNow(fill func(*storage.Change)) error {
	var change storage.Change
	fill(&change)
	seq, err := env.store.Apply(&change)
	if err != nil {
		return err
	}
	return env.store.Wait(context.Background(), seq)
}
