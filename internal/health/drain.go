package health

import (
	"cmp"
	"slices"
	"time"
)

// The forecast is made from the fall of the backlog between these ages.
const minDrainTrend, maxDrainTrend = time.Second, 5 * time.Minute

// Drain forecasts the end of a backlog. The zero value has seen nothing.
type Drain struct {
	trend []backlogAt // the oldest first
}

type backlogAt struct {
	time time.Time
	size int64
}

// Forecast notes a backlog, and tells when it will be gone if it keeps falling as it has.
// It returns nil unless it is falling. A size of 0 forgets the past, as an outage should.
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
