package storage

import (
	"context"
	"maps"
	"slices"
)

// RaiseEpochs starts a leader epoch of at least that number in every log, and returns once that is durable.
// Clients that have seen another box's epochs would otherwise take this one's for stale.
func (s *Store) RaiseEpochs(ctx context.Context, number int32) error {
	return s.durably(ctx, func() error {
		for _, l := range slices.Collect(maps.Values(s.logs)) {
			if err := s.admit(nil, smallEntryBytes); err != nil {
				return err
			}
			if !l.deleted && l.epoch() < number {
				s.record(l, entry{kind: entryEpoch, number: int64(number)})
			}
		}
		return nil
	})
}
