// Package meter has histograms and a monotonic time for hot paths, with atomic adds and no allocation. The package
// that measures owns a [Histogram], and hands out [Counts]. Nothing here depends on Prometheus.
package meter

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Buckets is the number of buckets in a histogram. Bucket i counts the values above 2^(i-1) and up to 2^i, and the
// last bucket has no upper bound. Times are in microseconds.
const Buckets = 28

// Histogram is safe for concurrent use. The zero value is empty.
type Histogram struct {
	buckets [Buckets]atomic.Uint64
	sum     atomic.Uint64
}

// Observe counts a value.
func (h *Histogram) Observe(value uint64) {
	h.buckets[bucket(value)].Add(1)
	h.sum.Add(value)
}

// ObserveTime counts a duration.
func (h *Histogram) ObserveTime(d time.Duration) { h.Observe(Micros(d)) }

// Counts returns what has been counted so far.
func (h *Histogram) Counts() Counts {
	c := Counts{Sum: h.sum.Load()}
	for i := range c.Buckets {
		c.Buckets[i] = h.buckets[i].Load()
	}
	return c
}

// Counts is a histogram as a plain value.
type Counts struct {
	Buckets [Buckets]uint64
	Sum     uint64
}

// Observe counts a value, for an owner that has a lock of its own.
func (c *Counts) Observe(value uint64) {
	c.Buckets[bucket(value)]++
	c.Sum += value
}

// Count is the number of values.
func (c Counts) Count() (count uint64) {
	for _, n := range c.Buckets {
		count += n
	}
	return count
}

// Since returns what has been counted after an earlier reading.
func (c Counts) Since(earlier Counts) Counts {
	for i, n := range earlier.Buckets {
		c.Buckets[i] -= n
	}
	c.Sum -= earlier.Sum
	return c
}

// MeanTime is the mean of a histogram of times, or 0 if it is empty.
func (c Counts) MeanTime() time.Duration {
	return time.Duration(c.Sum/max(c.Count(), 1)) * time.Microsecond
}

// Quantile interpolates within a bucket, as Prometheus does. It is 0 if there are no values.
func (c Counts) Quantile(q float64) float64 {
	rank, lower := q*float64(c.Count()), 0.0
	for i, n := range c.Buckets[:Buckets-1] {
		if rank <= float64(n) {
			return lower + (Bound(i)-lower)*rank/math.Max(float64(n), 1)
		}
		rank, lower = rank-float64(n), Bound(i)
	}
	return lower
}

// Bound is the largest value that a bucket, other than the last, counts.
func Bound(bucket int) float64 { return float64(uint64(1) << bucket) }

func bucket(value uint64) int { return min(bits.Len64(max(value, 1)-1), Buckets-1) }

// Micros rounds a duration to the unit of histograms.
func Micros(d time.Duration) uint64 {
	return uint64((max(d, 0) + time.Microsecond/2) / time.Microsecond)
}

// Instant is a reading of the monotonic clock, small enough for an atomic.
type Instant time.Duration

var origin = time.Now()

// Now reads the clock.
func Now() Instant { return Instant(time.Since(origin)) }

// At converts a result of time.Now, which saves reading the clock again.
func At(t time.Time) Instant { return Instant(t.Sub(origin)) }

// Sub returns the time from an earlier instant.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }
