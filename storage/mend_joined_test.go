package storage

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/segment"
)

// Both would write the same next generation, and the round would then remove the mender's.
func TestTheMenderWaitsForARoundThatHoldsTheHeadOfAJoinedSegment(t *testing.T) {
	inFakeTime(t, 32<<20, func(t *testing.T, _ *memdisk.Disk, o Options) {
		o.Remote = unreachable{}
		s := open(t, o)
		l := create(t, s, LogConfig{LocalBytes: 1})
		evictPiece := func() *segment.Segment {
			write(t, l, sizedBatch(1000))
			s.mu.Lock()
			ok(t, s.admitOne(demand{log: l, roll: l.log.Active(), early: true, now: s.Clock().Now()}))
			s.mu.Unlock()
			ok(t, s.checkpointNow())
			s.tier.ConfirmUploads(func(SegmentID) int64 { return math.MaxInt64 }, nil)
			ok(t, s.tier.EvictBeyondBounds(s.Clock().Now(), func([]StreamRange) error { return nil }))
			return l.log.Segments[0]
		}
		head := evictPiece()
		s.mu.Lock()
		release := (&compaction{cleaner: s.cleaner}).take(head)
		s.mu.Unlock()
		whole := evictPiece()
		if !head.remote || whole == head || whole.name != head.name {
			t.Fatal("no piece has been joined to its head")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := whole.settle(ctx, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the mender did not wait: %v", err)
		}
		s.mu.Lock()
		release()
		s.mu.Unlock()
		if !t.Failed() {
			ok(t, whole.settle(t.Context(), nil))
		}
	})
}
