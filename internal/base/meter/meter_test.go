package meter

import (
	"math"
	"testing"
	"time"
)

func TestBucketsIncludeTheirBounds(t *testing.T) {
	for value, want := range map[uint64]int{
		0: 0, 1: 0, 2: 1, 3: 2, 4: 2, 5: 3, 1024: 10, 1025: 11, math.MaxUint32: Buckets - 1,
	} {
		var h Histogram
		h.Observe(value)
		if c := h.Counts(); c.Buckets[want] != 1 || c.Count() != 1 || c.Sum != value {
			t.Errorf("%d was counted as %+v, and belongs in bucket %d", value, c, want)
		}
	}
}

func TestQuantilesOfADifference(t *testing.T) {
	var h Histogram
	h.ObserveTime(time.Hour)
	before := h.Counts()
	for range 90 {
		h.ObserveTime(100 * time.Microsecond)
	}
	for range 10 {
		h.ObserveTime(time.Millisecond)
	}
	c := h.Counts().Since(before)
	low, high, mean := c.Quantile(0.45), c.Quantile(0.95), c.MeanTime()
	if low != 96 || high != 768 || mean != 190*time.Microsecond {
		t.Errorf("got quantiles of %v and %v, and a mean of %v", low, high, mean)
	}
}

func TestCountingDoesNotAllocate(t *testing.T) {
	var h Histogram
	if n := testing.AllocsPerRun(100, func() { h.ObserveTime(Now().Sub(0)) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
