package storage

import (
	"context"
	"math"
	"slices"
)

// onlyRemote returns what a restore can bring back of a log whose uploads are off: the segments that have left
// the disk. It leaves out those with a transaction whose abort marker is in a segment that does not come back.
func (l *Log) onlyRemote() (kept []*segment) {
	if !l.config.LocalOnly || !l.hasRemote() {
		return nil
	}
	undecided := int64(math.MaxInt64)
	for _, seg := range slices.Backward(l.segments) {
		if seg.remote && seg.index.End().Offset <= undecided {
			kept = append(kept, seg)
		} else if seg.aborts.End() > 0 {
			undecided = min(undecided, seg.aborts.Floor())
		}
	}
	slices.Reverse(kept)
	return kept
}

// GiveUpRemote removes from the chosen logs all that has left the disk, and returns the offsets.
// It is for a second tier that is gone for good. Chosen is called under the store's lock.
func (s *Store) GiveUpRemote(ctx context.Context, chosen func(LogID) bool) (map[LogID][]OffsetRange, error) {
	lost := map[LogID][]OffsetRange{}
	return lost, s.durably(ctx, func() error {
		var logs []*Log
		for id, l := range s.logs {
			if chosen(id) && l.hasRemote() {
				logs = append(logs, l)
			}
		}
		for _, l := range logs {
			for !l.deleted && l.hasRemote() {
				if err := s.admit(nil, 2*smallEntryBytes+int64(len(l.newSegment(0, 0).appendState(nil)))); err != nil {
					return err
				}
				if offsets, dropped := l.dropFirstRemote(); dropped {
					lost[l.id] = append(lost[l.id], offsets)
				}
			}
		}
		return nil
	})
}

// dropFirstRemote moves the log's start past that segment, or leaves a gap if older records are on the disk.
func (l *Log) dropFirstRemote() (offsets OffsetRange, dropped bool) {
	i := slices.IndexFunc(l.segments, func(seg *segment) bool { return seg.remote })
	if i < 0 || l.deleted {
		return offsets, false
	}
	seg, next := l.segments[i], l.segments[i+1].base
	offsets = OffsetRange{First: max(seg.base, l.start), Last: seg.index.End().Offset - 1}
	if first := l.firstLocal(); first < 0 || first > i {
		l.store.record(l, entry{kind: entryTrim, number: next})
	} else {
		l.leaveGap(seg, next)
	}
	return offsets, offsets.First <= offsets.Last
}
