package health

import (
	"time"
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
