package coordinator

import (
	"strconv"
	"testing"
)

func TestAFullIndexFitsItsMemory(t *testing.T) {
	const ids = 250_000
	var x Index
	for i := range ids {
		x.Add(strconv.Itoa(i), int64(i), 1)
	}
	entries := func() (n int) {
		for _, shard := range x.shards {
			n += cap(shard)
		}
		return n
	}
	if entries() > ids+ids/10 {
		t.Errorf("there is room for %d entries, for %d ids", entries(), ids)
	}
	x.RemoveBefore(ids - 1)
	offset, found := x.Find(strconv.Itoa(ids - 1))
	if !found || offset != ids-1 || x.weight != 1 || entries() > 2*indexShards {
		t.Errorf("the last id is at %d (%v), with a weight of %d and %d entries", offset, found, x.weight, entries())
	}
}
