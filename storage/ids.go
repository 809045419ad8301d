package storage

import (
	"math"
	"math/rand/v2"
	"sync/atomic"
)

// idBits leaves each boot a range of ids that it cannot exhaust.
const idBits = 40

// ids counts through a boot's range. Its upper half is for producers.
type ids struct {
	last, lastProducer atomic.Int64
}

// begin starts producer ids at a random place. A disk that is cloned or put back in time repeats its boots, while
// producers keep their ids, and of two with one id, one would have its batches taken for the other's retries.
func (c *ids) begin(boot uint64) {
	const half = 1 << (idBits - 1)
	first := int64(boot) << idBits
	c.last.Store(first)
	c.lastProducer.Store(first&math.MaxInt64 + half + rand.Int64N(half/2)) // a negative id means no producer
}

// NewID returns a positive number that no run of a writable store has returned before.
func (s *Store) NewID() int64 { return s.ids.last.Add(1) }

// NewProducerID is NewID for a producer. A client may be told of it once the store is Writable.
func (s *Store) NewProducerID() int64 { return s.ids.lastProducer.Add(1) }
