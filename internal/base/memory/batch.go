package memory

import (
	"fmt"
	"math"
)

// batchShare is how many times larger than a batch the memory limit has to be.
const batchShare = 8

// A BatchLimit is the size of the largest batch that a memory limit can meet.
type BatchLimit int

// LargestBatch returns the BatchLimit of the scale's memory limit.
func (s Scale) LargestBatch() BatchLimit {
	return BatchLimit(min((defaultMiB+s.extraMiB)<<20/batchShare, math.MaxInt32))
}

// Check refuses a setting that promises larger batches, and names the memory limit that would do.
func (l BatchLimit) Check(setting string, size int64) error {
	if size <= int64(l) {
		return nil
	}
	neededMiB := (size*batchShare + 1<<20 - 1) >> 20
	return fmt.Errorf("%s of %d needs memory_limit = \"%dMiB\"; the present one allows batches of %d bytes",
		setting, size, neededMiB, l)
}
