package health

import (
	"cmp"
	"slices"
	"time"
)

// A forecast needs at least minDrainTrend of history, and uses at most maxDrainTrend.
const minDrainTrend, maxDrainTrend = time.Second, 5 * time.Minute

// Drain forecasts when a backlog will be gone. Its zero value is ready, and it is not safe for concurrent use.
type Drain struct {
	trend []backlogAt // the oldest first
}

type backlogAt struct {
	time time.Time
	size int64
}

// Forecast records the backlog's size, and returns the seconds until it is gone at its recent rate, or nil if it is not
// falling. A size of 0 clears the history, which a caller should do during an outage.
func (d *Drain) Forecast(now time.Time, size int64) (seconds *float64) {
	if size == 0 {
		d.trend = nil
		return nil
	}
	if len(d.trend) == 0 || now.Sub(d.trend[len(d.trend)-1].time) >= minDrainTrend {
		d.trend = append(d.trend, backlogAt{now, size})
	}
	for now.Sub(d.trend[0].time) > maxDrainTrend {
		d.trend = d.trend[1:]
	}
	peak := slices.MaxFunc(d.trend, func(a, b backlogAt) int { return cmp.Compare(a.size, b.size) })
	if watched := now.Sub(peak.time); watched >= minDrainTrend && peak.size > size {
		return new(watched.Seconds() * float64(size) / float64(peak.size-size))
	}
	return nil
}
