package identity

import (
	"fmt"
	"math"
	"math/rand/v2"
	"skerry/internal/base/memory"
	"sync/atomic"
)

// Each start of a store is a boot, and has the next number. A boot has a range of ids of its own, and raises a
// leader epoch by at most one. So a store that starts from a higher boot stays clear of another's ids and epochs.

const (
	// idBits leaves each boot a range of ids that it cannot exhaust.
	idBits = 40
	// unseenBoots is how often a store may have started since its last snapshot that is known.
	unseenBoots = 1 << 14
	// MirrorBoot is the first boot of a store that mirrors another, and is above every boot of that one.
	MirrorBoot = 1<<(63-idBits) - 1<<18
)

// Origin sets a new data directory apart from another, whose logs it is going to adopt.
type Origin struct {
	// ClusterID is empty for a new cluster.
	ClusterID string
	// Boot comes from SuccessorBoot, or is MirrorBoot.
	Boot int32
}

// SuccessorBoot returns the Boot for a store that takes over from one that was last seen in the given boot.
func SuccessorBoot(boot int32) (int32, error) {
	if boot+2*unseenBoots >= MirrorBoot {
		return 0, fmt.Errorf("the site has been restored about %d times, and has run out of ids",
			MirrorBoot/unseenBoots)
	}
	return boot + unseenBoots, nil
}

// IsMirror reports whether the directory was made with MirrorBoot.
func (id Identity) IsMirror() bool { return id.FirstBoot == MirrorBoot }

// BootOf returns the boot in which an id was given out.
func BootOf(id int64) int64 { return id >> idBits }

// IDs counts through a boot's range of ids, whose upper half is for producers. It is safe for concurrent use.
type IDs struct {
	last, lastProducer atomic.Int64
}

// Begin starts a boot's range. Producer ids start at a random place, because a disk that is cloned or put back in
// time repeats its boots. Of two producers with one id, one would have its batches taken for the other's retries.
func (c *IDs) Begin(boot uint64) {
	const half = 1 << (idBits - 1)
	first := int64(boot) << idBits
	c.last.Store(first)
	c.lastProducer.Store(first&math.MaxInt64 + half + rand.Int64N(half/2)) // A negative id means no producer.
}

// New returns the next id for anything but a producer.
func (c *IDs) New() int64 { return c.last.Add(1) }

// NewProducer returns the next producer id.
func (c *IDs) NewProducer() int64 { return c.lastProducer.Add(1) }

// Usage returns how many restores' worth of ids the site has used.
func (c *IDs) Usage() memory.Usage {
	used := int(BootOf(c.last.Load())) / unseenBoots
	return memory.Usage{Kind: memory.Restores, Held: used, Limit: MirrorBoot/unseenBoots - 2}
}
