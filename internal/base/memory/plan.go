// Package memory keeps the broker under its memory limit: it divides the limit,
// maps the part that lives outside the Go heap, and makes requests wait their turn.
package memory

// Plan is the division of the memory limit.
type Plan struct {
	// Tails holds the newest records of all partitions.
	Tails int64
	// Requests holds frames too large for a connection's own buffer.
	Requests int64
	// Decoded holds what decoding those frames allocates. It is apart from
	// Requests so that nobody waits for memory while holding the same kind.
	Decoded int64
	// Cache holds what was read from the bucket. It is 0 without tiering.
	Cache int64
	// Connections is how many fit, each with its buffers and goroutine.
	Connections int
	// Heap is the soft limit for the Go runtime. It includes all but Tails and Cache. Govern raises it at the expense of Tails.
	Heap int64
	// Scale sizes the state of topics, groups and producers, which is part of Heap.
	Scale Scale
}

const (
	connectionBytes = 64 << 10
	// fixedBytes is the program's resident code and the journal's commit buffers.
	fixedBytes   = 30 << 20
	minHeapBytes = 12 << 20
	defaultMiB   = 128
)

// Divide plans for a limit in bytes.
func Divide(limit int64) Plan {
	tails := limit * 15 / 32
	return Plan{
		Tails:       tails,
		Requests:    limit / 8,
		Decoded:     limit / 8,
		Connections: int(limit / connectionBytes),
		Heap:        max(limit-tails-fixedBytes, minHeapBytes),
		Scale:       Scale{limit>>20 - defaultMiB},
	}
}

// WithCache returns the plan for a broker with a bucket, whose cache takes two fifths of the tails' share.
func (p Plan) WithCache() Plan {
	p.Cache = p.Tails * 2 / 5
	p.Tails -= p.Cache
	return p
}

// A Scale sizes the limits on the broker's state. Its zero value leaves them as they are at the default memory limit.
type Scale struct{ extraMiB int64 }

// Of returns what a limit at the default becomes.
func (s Scale) Of(limit int) int { return int(int64(limit) * (defaultMiB + s.extraMiB) / defaultMiB) }
