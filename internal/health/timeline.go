package health

import (
	"slices"
	"time"

	"skerry/internal/base/meter"
)

// Timeline is the history as charts need it.
type Timeline struct {
	// BoundsSeconds are the upper bounds of the buckets in each point. The last bucket has none.
	BoundsSeconds []float64 `json:"bounds_seconds"`
	Points        []Point   `json:"points"` // the oldest first
}

// Point is what happened in the Seconds up to Time.
type Point struct {
	Time time.Time `json:"time"`
	Rates
	// CommitBuckets counts commits by the time that the disk took. DeviceBuckets, which needs
	// the probes, counts all programs' requests to the device. Zeros at the end are left off.
	CommitBuckets []uint64 `json:"commit_buckets,omitempty"`
	DeviceBuckets []uint64 `json:"device_buckets,omitempty"`
}

// Rates is the broker's work over some seconds.
type Rates struct {
	Seconds         float64 `json:"over_seconds"`
	Requests        float64 `json:"requests_per_second"`
	Errors          float64 `json:"errors_per_second"`
	ProducedRecords float64 `json:"produced_records_per_second"`
	ProducedBytes   float64 `json:"produced_bytes_per_second"`
	FetchedBytes    float64 `json:"fetched_bytes_per_second"`
	WrittenBytes    float64 `json:"written_bytes_per_second"`

	Produce *ProduceLatency `json:"produce_latency,omitempty"`
	Commit  *Latency        `json:"commit_latency,omitempty"`
	// DeviceBusy is the share of the time in which the device had work, from any program.
	DeviceBusy *float64 `json:"device_busy_ratio,omitempty"`
	// CPUUsed and CPUWaited are in seconds a second, over all of the broker's threads.
	CPUUsed   *float64 `json:"cpu_used_ratio,omitempty"`
	CPUWaited *float64 `json:"cpu_wait_ratio,omitempty"`
}

// Latency sums up a histogram. Its quantiles are interpolated between powers of two.
type Latency struct {
	Count uint64  `json:"count"`
	Mean  float64 `json:"mean_seconds"`
	P50   float64 `json:"p50_seconds"`
	P99   float64 `json:"p99_seconds"`
}

// ProduceLatency adds the means of the three stages, whose sum is Mean.
type ProduceLatency struct {
	Latency
	Queue float64 `json:"queue_seconds"`
	Disk  float64 `json:"disk_seconds"`
	Reply float64 `json:"reply_seconds"`
}

const microsPerSecond = 1e6

func latency(c meter.Counts) *Latency {
	count := c.Count()
	if count == 0 {
		return nil
	}
	return &Latency{count, float64(c.Sum) / float64(count) / microsPerSecond, c.Quantile(0.5) / microsPerSecond, c.Quantile(0.99) / microsPerSecond}
}

func (w *window) rates() Rates {
	r := Rates{
		Seconds: w.span.Seconds(), Requests: w.perSecond(w.Requests), Errors: w.perSecond(w.Errors),
		ProducedBytes: w.perSecond(w.ProducedBytes), FetchedBytes: w.perSecond(w.FetchedBytes), WrittenBytes: w.perSecond(w.WrittenBytes),
		ProducedRecords: w.perSecond(w.ProducedRecords), Commit: latency(w.Commits),
	}
	if acks := latency(w.Acks); acks != nil {
		n := float64(acks.Count)
		r.Produce = &ProduceLatency{*acks, w.AckQueue.Seconds() / n, w.AckDisk.Seconds() / n, w.AckReply.Seconds() / n}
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

// Traffic returns the rates of the last minute, or nil if no time has been watched.
func (h History) Traffic() *Rates {
	if len(h) < 2 {
		return nil
	}
	w := h.last(time.Minute).window()
	return new(w.rates())
}

// Timeline returns the points of the last span. The newest sample was taken at now.
func (h History) Timeline(now time.Time, span time.Duration) Timeline {
	t := Timeline{Points: []Point{}}
	for i := range meter.Buckets - 1 {
		t.BoundsSeconds = append(t.BoundsSeconds, meter.Bound(i)/microsPerSecond)
	}
	h = h.last(span)
	for i := 1; i < len(h); i++ {
		w := h[i-1 : i+1].window()
		t.Points = append(t.Points, Point{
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
