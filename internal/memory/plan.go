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
	// Heap is the soft limit for the Go runtime. It includes all but Tails and Cache.
	Heap int64
}

const (
	connectionBytes = 64 << 10
	// fixedBytes is the program's resident code and the journal's commit buffers.
	fixedBytes = 22 << 20
)

// Divide plans for a limit in bytes.
func Divide(limit int64) Plan {
	tails := limit * 15 / 32
	return Plan{
		Tails:       tails,
		Requests:    limit / 8,
		Decoded:     limit / 8,
		Connections: int(limit / connectionBytes),
		Heap:        limit - tails - fixedBytes,
	}
}

// WithCache returns the plan for a broker with a bucket, whose cache takes two fifths of the tails' share.
func (p Plan) WithCache() Plan {
	p.Cache = p.Tails * 2 / 5
	p.Tails -= p.Cache
	return p
}
