package coordinator

import (
	"cmp"
	"hash/maphash"
	"slices"
)

// An Index finds the records of ids that have left memory, in 16 bytes for each.
//
// It keeps hashes, not names. The seed is random, so a client cannot cause a collision. Chance causes one in one of
// 30 million full indexes, and the older id then expires early.
type Index struct {
	seed maphash.Seed
	// Short sorted slices take half the memory of a map, and give it back.
	shards [][]entry
	weight int
}

const indexShards = 1024

type entry struct {
	hash uint64
	// place holds the record's offset in its high bits, and the id's weight in the low weightBits.
	place int64
}

const weightBits = 12

func (e entry) offset() int64 { return e.place >> weightBits }
func (e entry) weight() int   { return int(e.place & (1<<weightBits - 1)) }

func (x *Index) search(id string) (shard *[]entry, i int, hash uint64, found bool) {
	hash = maphash.String(x.seed, id)
	shard = &x.shards[hash%indexShards]
	i, found = slices.BinarySearchFunc(*shard, hash, func(e entry, hash uint64) int {
		return cmp.Compare(e.hash, hash)
	})
	return shard, i, hash, found
}

// Weight returns the sum of the weights of the ids.
func (x *Index) Weight() int { return x.weight }

// Find returns the offset of an id's record.
func (x *Index) Find(id string) (offset int64, found bool) {
	if x.weight == 0 {
		return 0, false
	}
	shard, i, _, found := x.search(id)
	if !found {
		return 0, false
	}
	return (*shard)[i].offset(), true
}

// Add notes the offset of an id's record, and what the id counts against its limit.
func (x *Index) Add(id string, offset int64, weight int) {
	if x.shards == nil {
		x.seed, x.shards = maphash.MakeSeed(), make([][]entry, indexShards)
	}
	x.Remove(id)
	shard, i, hash, _ := x.search(id)
	if len(*shard) == cap(*shard) {
		resize(shard)
	}
	e := entry{hash, offset<<weightBits | int64(min(weight, 1<<weightBits-1))}
	*shard = slices.Insert(*shard, i, e)
	x.weight += e.weight()
}

// Remove forgets an id.
func (x *Index) Remove(id string) {
	if x.weight == 0 {
		return
	}
	if shard, i, _, found := x.search(id); found {
		x.weight -= (*shard)[i].weight()
		*shard = slices.Delete(*shard, i, i+1)
	}
}

// RemoveBefore drops the entries below an offset, and gives back the memory that is unused.
func (x *Index) RemoveBefore(offset int64) {
	for i := range x.shards {
		shard := &x.shards[i]
		*shard = slices.DeleteFunc(*shard, func(e entry) bool {
			if e.offset() < offset {
				x.weight -= e.weight()
			}
			return e.offset() < offset
		})
		if len(*shard) < cap(*shard)/2 {
			resize(shard)
		}
	}
}

// resize leaves less room to grow than append would.
func resize(shard *[]entry) {
	*shard = append(make([]entry, 0, len(*shard)+len(*shard)/16+1), *shard...)
}
