package upstream

import (
	"math"
	"testing"
	"time"
)

func TestATimestampThatCannotBeSentIsReplaced(t *testing.T) {
	var none TimestampLimits
	for timestamp, want := range map[int64]bool{
		-1: false, maxTimestamp: false, maxTimestamp + 1: true, math.MinInt64: true,
	} {
		if none.Exclude(timestamp, time.Now()) != want {
			t.Errorf("%d: want %v", timestamp, want)
		}
	}
}
