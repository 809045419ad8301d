package forward

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// quietCommitIsDue reports whether positions should be stored though no record has been sent.
func (s *session) quietCommitIsDue() bool {
	passed := time.Since(s.committedAt) >= quietCommitInterval
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.ready, func(src *source) bool {
		return src.restate || passed && src.cursor.Offset > src.stored
	})
}

// A move is a source's new position.
type move struct {
	src  *source
	from int64
	to   position
}

func (s *session) moves() (moves []move) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, src := range s.ready {
		if src.cursor.Offset > src.stored || src.restate {
			for _, span := range src.skipped {
				src.covered.Gaps = src.covered.Gaps.with(span[0], span[1])
			}
			src.skipped, src.restate, src.covered.UpstreamEnd = nil, false, src.upstreamEnd
			src.covered.UpstreamEpoch = src.upstreamEpoch
			to := position{Offset: src.cursor.Offset, Partition: src.cursor.Partition, coverage: src.covered}
			moves = append(moves, move{src, src.stored, to})
		}
	}
	return moves
}

// positionRecords returns a position for each run that a move has passed records of, since a copy of
// the disk may know only the earlier ones.
func (s *session) positionRecords(m move) (records []*kgo.Record) {
	runs, key := s.f.history.runs(m.src.lineage), m.src.key()
	last := writerBefore(runs, m.to.Offset)
	oldest := max(last-keptPositions, 0)
	for i := max(writerBefore(runs, min(m.from+1, m.to.Offset)), oldest); i <= last; i++ {
		at := m.to
		at.run, at.Offset = runs[i].ID, min(at.Offset, runs[i].End)
		records = append(records, at.record(s.book.topic.Topic, key))
	}
	if oldest > 0 {
		records = append(records, s.book.removals(key, runs[:oldest])...)
	}
	s.f.history.offer(m.src.lineage, m.to.Offset)
	return records
}

// commit stores the new positions, and ends the transaction.
func (s *session) commit(ctx context.Context) error {
	s.f.saveHistory(ctx)
	records, deletions := s.tombstones()
	moves := s.moves()
	for _, m := range moves {
		records = append(records, s.positionRecords(m)...)
	}
	anyNewRun := s.noteOffers(moves)
	if err := s.endWith(ctx, records); err != nil {
		return err
	}
	if len(records) > 0 && s.book.skip(records, !s.AtLeastOnce) {
		s.postponeLook()
		s.noteProven()
	}
	s.noteCommitted(moves, deletions)
	if anyNewRun {
		signal(s.f.notesDue)
	}
	return nil
}

func (s *session) beginTransaction() error {
	if s.AtLeastOnce {
		return nil
	}
	return s.upstream.BeginTransaction()
}

// endWith commits the transaction with some last records, which are for the positions topic.
func (s *session) endWith(ctx context.Context, records []*kgo.Record) error {
	var refused error
	if err := s.upstream.flush(ctx, s.pace.patience, shipment{records: records, err: &refused}); err != nil {
		return err
	}
	if refused != nil {
		return fmt.Errorf("upstream topic %q: %w", s.book.topic.Topic, refused)
	}
	if !s.AtLeastOnce {
		ctx, cancel := context.WithTimeout(ctx, s.pace.patience)
		defer cancel()
		if err := s.upstream.EndTransaction(ctx, kgo.TryCommit); err != nil {
			return err
		}
	}
	for _, r := range records {
		if err := s.book.apply(r); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) noteCommitted(moves []move, deletions int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range moves {
		m.src.stored, m.src.done = m.to.Offset, m.to.Offset
		s.f.history.confirm(m.src.lineage, m.to.Offset)
		s.keepUnsent(m.src)
		s.retractAbandoned(m.src)
	}
	s.committedAt, s.deleted = time.Now(), s.deleted[deletions:]
	s.tally.sent, s.unconfirmed = s.tally.sent+s.unconfirmed, 0
}
