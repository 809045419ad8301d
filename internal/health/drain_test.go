package health

import (
	"cmp"
	"slices"
	"testing"
	"time"
)

func TestDrainFollowsTheFallFromThePeak(t *testing.T) {
	var d Drain
	var got []float64
	for i, size := range []int64{500, 1000, 900, 600, 0, 300} {
		got = append(got, *cmp.Or(d.Forecast(time.Unix(int64(10*i), 0), size), new(-1.0)))
	}
	if want := []float64{-1, -1, 90, 30, -1, -1}; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}
