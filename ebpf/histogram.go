package ebpf

import "time"

// Buckets is the length of a histogram. Each bucket's bound is twice that of
// the one before, and the last bucket has no bound.
const Buckets = 26

// Counts holds how many values fell in each bucket: above the bound before it, and up to its own.
type Counts [Buckets]uint64

// Total is the number of values.
func (c *Counts) Total() (total uint64) {
	for _, n := range c {
		total += n
	}
	return total
}

// Latency is a histogram of durations.
type Latency struct {
	Counts Counts
	Sum    time.Duration
}

// LatencyBound is the longest duration in a bucket of a Latency, from 1 µs to 16.8 s.
func LatencyBound(bucket int) time.Duration { return time.Microsecond << bucket }

// Sizes is a histogram of sizes.
type Sizes struct {
	Counts Counts
	Bytes  uint64
}

// SizeBound is the most bytes in a bucket of Sizes, from 1 B to 16 MiB.
func SizeBound(bucket int) uint64 { return 1 << bucket }
