package share

import (
	"context"

	"skerry/internal/coordinator/share/delays"
	"skerry/protocol"
	"skerry/storage"
)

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
			if err := env.applyNow(func(change *storage.Change) { change.Create(id, storage.LogConfig{}) }); err != nil {
				return err
			}
		}
		log := env.store.Log(id)
		for end := s.index.EndAtLeast(level, log.Bounds().End); log.Bounds().End < end; {
			if err := env.applyNow(func(change *storage.Change) { change.Append(log, protocol.NewGap(log.Bounds().End, end-1, 0)) }); err != nil {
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
