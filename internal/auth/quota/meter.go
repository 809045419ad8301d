package quota

import (
	"math"
	"slices"
	"time"
)

// A Window is Kafka's quota.window.num and quota.window.size.seconds.
type Window struct {
	Samples int
	Sample  time.Duration
}

func (w Window) span() time.Duration { return time.Duration(w.Samples) * w.Sample }

// least is the shortest time that bytes are averaged over. It lets an idle client send a burst.
func (w Window) least() time.Duration { return w.span() - w.Sample }

// A meter measures a rate as Kafka does, over samples that each begin with their first bytes.
type meter struct{ samples []sample }

type sample struct {
	first, last time.Time
	bytes       int64
}

func (m *meter) expire(now time.Time, w Window) {
	m.samples = slices.DeleteFunc(m.samples, func(s sample) bool { return now.Sub(s.last) >= w.span() })
}

// add counts bytes. A negative count undoes the last call.
func (m *meter) add(now time.Time, w Window, bytes int) {
	m.expire(now, w)
	if n := len(m.samples); n == 0 || now.Sub(m.samples[n-1].first) >= w.Sample {
		m.samples = append(m.samples, sample{first: now})
	}
	current := &m.samples[len(m.samples)-1]
	current.last, current.bytes = now, current.bytes+int64(bytes)
}

// delay is how long the client must be silent for its average to fall to rate.
func (m *meter) delay(now time.Time, w Window, rate float64) time.Duration {
	var total int64
	var elapsed time.Duration
	for _, s := range m.samples {
		total, elapsed = total+s.bytes, max(elapsed, now.Sub(s.first))
	}
	if elapsed < w.least() {
		elapsed = w.least() + elapsed%w.Sample
	}
	millis := math.Round(float64(total)/rate*1000) - float64(elapsed.Milliseconds())
	return time.Duration(min(max(millis, 0), math.MaxInt32)) * time.Millisecond
}
