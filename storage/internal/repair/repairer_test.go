package repair

import (
	"context"
	"errors"
	"math"
	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/reader"
	"skerry/storage/internal/remote"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"skerry/storage/internal/writertest"
	"testing"
	"testing/synctest"
	"time"
)

// Both would write the same next generation, and the round would then remove the repair's.
func TestARepairWaitsForARoundThatHoldsTheHeadOfAJoinedSegment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := writertest.Open(t, memdisk.New(1), writertest.Unreachable{})
		r := &Repairer{Writer: w, Reader: reader.New(w.Dir, w, w.Damage)}
		l, tier := writertest.Create(t, w, segment.Config{LocalBytes: 1}), remote.New(w, r.Reader)
		writeAndEvict := func() *segment.Segment {
			writertest.Write(t, w, l, 1, 1000)
			writertest.OK(t, w.Seal(l, writer.Seal{Segment: l.Active(), Early: true, Now: w.Dir.Clock.Now()}))
			writertest.OK(t, w.Checkpoint())
			tier.ConfirmUploads(func(segment.ID) int64 { return math.MaxInt64 }, nil)
			writertest.OK(t, tier.EvictBeyondBounds(w.Dir.Clock.Now(), func([]remote.StreamRange) error { return nil }))
			return l.Segments[0]
		}
		head := writeAndEvict()
		l.Lock()
		l.BeginCompacting(head)
		l.Unlock()
		whole := writeAndEvict()
		if !head.Remote || whole == head || whole.Name != head.Name {
			t.Fatal("no continuation has been joined to its head")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := r.claim(ctx, l, whole, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the repair did not wait: %v", err)
		}
		l.EndCompacting(head)
		writertest.OK(t, r.claim(t.Context(), l, whole, nil))
	})
}

func TestTheScrubGoesRoundAllLocalSegments(t *testing.T) {
	w := writertest.Open(t, memdisk.New(1), nil)
	for _, batches := range []int{3, 0, 1, 2} {
		writertest.Write(t, w, writertest.Create(t, w, segment.Config{SegmentBytes: 1500}), batches, 1000)
	}
	scrubber := Scrubber{Repairer: &Repairer{Writer: w, Reader: reader.New(w.Dir, w, w.Damage)}}
	visits := map[damage.ScrubPosition]int{}
	for range 12 {
		writertest.OK(t, scrubber.Step(t.Context()))
		visits[w.Damage.ScrubPosition()]++
	}
	for position, n := range visits {
		if n != 2 || scrubber.steps != 6 {
			t.Errorf("two passes of %d steps came to %+v %d times", scrubber.steps, position, n)
		}
	}
}
