package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"skerry/protocol"
	"skerry/storage/internal/index"
)

// Scan visits the durable batches in order, from the one that holds an offset,
// or from the log's start. A batch is valid only during its visit. It waits
// for what only the second tier holds, and for damage on the disk to be mended.
func (l *Log) Scan(from int64, visit func(protocol.Batch) error) error {
	for tried := map[*segment]bool{}; ; {
		damaged, err := l.scan(from, func(b protocol.Batch) error {
			from = b.LastOffset() + 1
			return visit(b)
		})
		if damaged == nil || tried[damaged] {
			return err
		}
		tried[damaged] = true
		if mendErr := damaged.mend(context.Background(), true); mendErr != nil {
			return fmt.Errorf("%w, and cannot be mended: %w", err, mendErr)
		}
	}
}

func (l *Log) scan(from int64, visit func(protocol.Batch) error) (damaged *segment, err error) {
	segments, bounds := l.retainSegments()
	defer l.releaseSegments(segments)
	from = max(from, bounds.Start)
	for _, seg := range segments {
		if err := seg.scanFrom(atOffset(from), visit); isDamage(err) && !seg.remote {
			return seg, err
		} else if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (l *Log) retainSegments() ([]*segment, Bounds) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if l.deleted {
		return nil, l.bounds()
	}
	for _, seg := range l.segments {
		seg.retain()
	}
	return slices.Clone(l.segments), l.bounds()
}

func (l *Log) releaseSegments(segments []*segment) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	for _, seg := range segments {
		seg.release()
	}
}

// scanFrom visits a retained segment's durable batches from where start says. It does I/O.
func (seg *segment) scanFrom(start func(*reader) (int64, error), visit func(protocol.Batch) error) error {
	s := seg.log.store
	s.mu.Lock()
	r := newReader(seg)
	s.mu.Unlock()
	defer r.close()
	from, err := start(r)
	if err != nil {
		return err
	}
	return r.scan(from, visit)
}

// atOffset starts a scan at the first batch that ends after an offset.
func atOffset(offset int64) func(*reader) (int64, error) {
	return func(r *reader) (int64, error) {
		if r.index.Index().End().Offset <= offset {
			return r.durable, nil
		}
		return r.seek(offset)
	}
}

// TimeMatch is a record that was found by its time.
type TimeMatch struct {
	Offset, Timestamp int64
	Epoch             int32
}

var errFound = errors.New("found")

// FindByTime finds the first record whose timestamp is at least the given one.
func (l *Log) FindByTime(timestamp int64) (match TimeMatch, ok bool, err error) {
	segments, bounds := l.retainSegments()
	defer l.releaseSegments(segments)
	return l.findByTime(segments, timestamp, bounds.Start)
}

// FindNewest finds the first record with the log's highest timestamp.
func (l *Log) FindNewest(ctx context.Context) (match TimeMatch, ok bool, err error) {
	segments, _ := l.retainSegments()
	defer l.releaseSegments(segments)
	l.store.mu.Lock()
	newest, seq := int64(-1), l.lastSeq
	for _, seg := range segments {
		newest = max(newest, seg.index.End().MaxTimestamp)
	}
	l.store.mu.Unlock()
	// The indexes also know of records that are not durable yet.
	if err := l.store.Wait(ctx, seq); err != nil || newest < 0 {
		return match, false, err
	}
	return l.findByTime(segments, newest, 0)
}

func (l *Log) findByTime(segments []*segment, timestamp, floor int64) (match TimeMatch, ok bool, err error) {
	s := l.store
	var turn chan struct{}
	start := func(r *reader) (int64, error) {
		if end := r.index.Index().End(); end.MaxTimestamp < timestamp || end.Offset <= floor {
			return r.durable, nil
		}
		if turn = s.slowReads; r.segment.remote {
			turn = s.slowRemoteReads
		}
		turn <- struct{}{}
		st, err := r.lookUp(func() (index.Stretch, error) { return r.index.ByTime(timestamp) })
		if err == nil && st.Start.Offset < floor {
			return r.seek(floor)
		}
		return st.Start.Position, err
	}
	visit := func(b protocol.Batch) error {
		if b.MaxTimestamp() < timestamp {
			return nil
		}
		err := b.Keys(func(r protocol.Record) bool {
			if ok = r.Timestamp >= timestamp && r.Offset >= floor; ok {
				match = TimeMatch{Offset: r.Offset, Timestamp: r.Timestamp, Epoch: b.LeaderEpoch()}
			}
			return !ok
		})
		if ok {
			return errFound
		}
		return err
	}
	for _, seg := range segments {
		err := seg.scanFrom(start, visit)
		if turn != nil {
			<-turn
			turn = nil
		}
		if ok {
			return match, true, nil
		}
		if err != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			return match, false, s.refusal(err)
		}
	}
	return match, false, nil
}
