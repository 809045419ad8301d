package share

import (
	"context"

	"skerry/internal/coordinator/share/delays"
	"skerry/protocol"
	"skerry/storage"
)

// alignShelves makes a queue's state and its shelves agree on where those end. Only
// the loss of part of the journal parts them. Entries that a shelf lacks count as lost.
func (c *Coordinator) alignShelves(s *state) error {
	if c.store.Ledger().SalvagedBoot == 0 || c.store.Err() != nil {
		return nil
	}
	for _, shelf := range []uint8{delays.Fresh, delays.Merged} {
		id := s.shelves[shelf]
		if id == 0 {
			continue
		}
		if c.store.Log(id) == nil {
			// The queue configures it when it resumes.
			if err := c.applyNow(func(change *storage.Change) { change.Create(id, storage.LogConfig{}) }); err != nil {
				return err
			}
		}
		log := c.store.Log(id)
		for end := s.index.EndAtLeast(shelf, log.Bounds().End); log.Bounds().End < end; {
			if err := c.applyNow(func(change *storage.Change) { change.Append(log, protocol.NewGap(log.Bounds().End, end-1, 0)) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Coordinator) applyNow(fill func(*storage.Change)) error {
	var change storage.Change
	fill(&change)
	seq, err := c.store.Apply(&change)
	if err != nil {
		return err
	}
	return c.store.Wait(context.Background(), seq)
}
