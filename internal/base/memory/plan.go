// Package memory keeps the broker under its memory limit.
//
//   - [Divide] splits the limit into a [Plan], with a share for each user of memory. The Plan's [Scale] sizes the
//     limits on state that clients can make grow, and a [Usage] reports how near such state is to its limit.
//   - A [Region] is memory outside the Go heap. It holds the tails, which are the newest records of each partition,
//     and the cache of the bucket.
//   - [Buffers] lends request buffers up to a total size, and makes further borrowers wait.
//   - [Govern] moves memory from the tails to the Go heap while the heap needs more than its share.
package memory

// Plan is the division of the memory limit.
type Plan struct {
	// Tails holds the newest records of all partitions.
	Tails int64
	// Requests holds frames too large for a connection's own buffer.
	Requests int64
	// Decoded holds what decoding those frames allocates. It is separate from Requests, so that no request waits for
	// memory while it holds memory of the same pool, which could deadlock.
	Decoded int64
	// Cache holds what was read from the bucket. It is 0 without tiering.
	Cache int64
	// Connections is how many connections fit, each with its buffers and goroutine.
	Connections int
	// Heap is the soft limit for the Go runtime. It includes every share but Tails and Cache. Govern raises it at the
	// expense of Tails.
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

// Of scales a limit that is stated for the default memory limit.
func (s Scale) Of(limit int) int { return int(int64(limit) * (defaultMiB + s.extraMiB) / defaultMiB) }
