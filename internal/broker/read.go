package broker

import (
	"skerry/internal/auth/quota"
	"skerry/internal/catalog"
	"skerry/storage"
)

// A Read asks for the batches of one partition from an offset on.
type Read struct {
	// Topic is the result of [State.FindTopic].
	Topic     *catalog.Topic
	Partition int32
	Offset    int64
	MaxBytes  int
	// AtLeastOne returns the first batch whatever its size, so that a consumer can always advance.
	AtLeastOne bool
	// Committed stops at the last stable offset, and lists the aborted transactions among the batches.
	Committed bool
}

// Read checks the caller's right and finds durable batches, without copying them or waiting for the bucket.
// The caller must release the result's Records. A door whose clients cannot drop aborted batches themselves passes
// the result to committed.NewReader.
func (s *State) Read(c *Caller, r *Read) (storage.ReadResult, error) {
	if err := c.NeedCached(readTopic, r.Topic.Name); err != nil {
		return storage.ReadResult{}, err
	}
	log := r.Topic.Partition(r.Partition)
	switch {
	case log == nil:
		return storage.ReadResult{}, errUnknownPartition
	case r.Committed:
		return log.ReadCommitted(r.Offset, r.MaxBytes, r.AtLeastOne)
	}
	return log.Read(r.Offset, r.MaxBytes, r.AtLeastOne)
}

// FetchAllowance returns the caller's quota for reading. The door charges it, since only the door knows what it sends.
func (s *State) FetchAllowance(c *Caller) quota.Allowance {
	return s.Quotas.Throttle(quota.Fetch).For(c.Principal, c.ID)
}
