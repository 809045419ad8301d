package storage

import (
	"context"

	"skerry/protocol"
	"skerry/storage/internal/index"
)

// TimeMatch is a record that was found by its time.
type TimeMatch struct {
	Offset, Timestamp int64
	Epoch             int32
}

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
