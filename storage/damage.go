package storage

import (
	"context"
	"skerry/storage/internal/segment"
)

// Ledger returns what damage has been found.
func (s *Store) Ledger() Ledger { return s.writer.Damage.Ledger() }

// AcceptDamage says that somebody has dealt with the damage so far. Retention resumes with the next Open.
func (s *Store) AcceptDamage(ctx context.Context) error {
	return s.writer.AmendLedger(ctx, func(g *Ledger) {
		g.Incidents, g.CatalogInDoubt, g.RemoteMayHaveMore = nil, false, false
	})
}

// MarkFenced says that all transactions that damage may have touched have been aborted.
func (s *Store) MarkFenced(ctx context.Context) error {
	return s.writer.AmendLedger(ctx, func(g *Ledger) { g.FencingDue = false })
}

// Suspects says of each segment in which a read has failed, and which is not known to be sound again, why it cannot
// be read or repaired.
func (s *Store) Suspects() (causes []string) { return s.writer.Damage.Suspects.Causes() }

// RepairRemote writes a segment that only the remote tier has again, without the batches that fail their checksums.
func (s *Store) RepairRemote(ctx context.Context, id SegmentID) error {
	return s.repairer.RepairRemote(ctx, id)
}

// AcceptLosses takes what repairing a segment has cost off the ledger's list, and returns the offsets. They still
// count in the ledger's totals.
func (s *Store) AcceptLosses(ctx context.Context, id SegmentID) (lost []OffsetRange, err error) {
	name := segment.DataName(id.Log, id.Base, id.Generation)
	err = s.writer.AmendLedger(ctx, func(g *Ledger) { lost = g.AcceptLossesIn(name) })
	return lost, err
}
