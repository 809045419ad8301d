package doctor

import (
	"slices"
	"time"

	"skerry/internal/base/meter"
	"skerry/internal/health"
)

const microsPerSecond = 1e6

func latency(c meter.Counts) *health.Latency {
	count := c.Count()
	if count == 0 {
		return nil
	}
	return &health.Latency{
		Count: count, Mean: float64(c.Sum) / float64(count) / microsPerSecond,
		P50: c.Quantile(0.5) / microsPerSecond, P99: c.Quantile(0.99) / microsPerSecond,
	}
}

func (w *window) rates() health.Rates {
	r := health.Rates{
		Seconds: w.span.Seconds(), Requests: w.perSecond(w.Requests), Errors: w.perSecond(w.Errors),
		ProducedBytes: w.perSecond(w.ProducedBytes), FetchedBytes: w.perSecond(w.FetchedBytes),
		WrittenBytes:    w.perSecond(w.WrittenBytes),
		ProducedRecords: w.perSecond(w.ProducedRecords), Commit: latency(w.Commits),
	}
	if acks := latency(w.Acks); acks != nil {
		n := float64(acks.Count)
		r.Produce = &health.ProduceLatency{
			Latency: *acks,
			Queue:   w.AckQueue.Seconds() / n, Disk: w.AckDisk.Seconds() / n, Reply: w.AckReply.Seconds() / n,
		}
	}
	if w.Device.Known {
		r.DeviceBusy = new(w.busy())
	}
	if w.CPU.Known {
		r.CPUUsed, r.CPUWaited = new(w.share(w.CPU.Used)), new(w.share(w.CPU.Waited))
	}
	return r
}

func (w *window) busy() float64 { return min(w.share(w.Device.Busy), 1) }

// Traffic returns the rates of the last minute, or nil until there are two samples.
func (h History) Traffic() *health.Rates {
	if len(h) < 2 {
		return nil
	}
	w := h.last(time.Minute).window()
	return new(w.rates())
}

// Timeline returns the points of the last span. The newest sample was taken at now.
func (h History) Timeline(now time.Time, span time.Duration) health.Timeline {
	t := health.Timeline{Points: []health.Point{}}
	for i := range meter.Buckets - 1 {
		t.BoundsSeconds = append(t.BoundsSeconds, meter.Bound(i)/microsPerSecond)
	}
	h = h.last(span)
	for i := 1; i < len(h); i++ {
		w := h[i-1 : i+1].window()
		t.Points = append(t.Points, health.Point{
			Time: now.Add(h[i].Uptime - h[len(h)-1].Uptime), Rates: w.rates(),
			CommitBuckets: trimmed(w.Commits), DeviceBuckets: trimmed(w.Device.Latency),
		})
	}
	return t
}

func trimmed(c meter.Counts) []uint64 {
	n := len(c.Buckets)
	for n > 0 && c.Buckets[n-1] == 0 {
		n--
	}
	return slices.Clone(c.Buckets[:n])
}
