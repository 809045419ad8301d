package memory_test

import (
	"bytes"
	"testing"

	"skerry/internal/base/memory"
	"skerry/internal/testkit/memorytest"
)

func TestDiscardFreesTheWholePagesOfARangeAndNothingElse(t *testing.T) {
	memorytest.OnEveryPageSize(t, func(t *testing.T, kernel *memorytest.Kernel) {
		const block, size = 4 << 10, 160 << 10
		page, ones := kernel.PageSize(), bytes.Repeat([]byte{1}, size)
		region, err := memory.Map(size)
		if err != nil {
			t.Fatal(err)
		}
		for from := 0; from < size; from += block {
			for to := from; to <= size; to += block {
				copy(region, ones)
				region[from:to].Discard()
				if !bytes.Equal(region[:from], ones[:from]) || !bytes.Equal(region[to:], ones[to:]) {
					t.Fatalf("discarding %d..%d changed other bytes", from, to)
				}
				want := int64(max(to/page-(from+page-1)/page, 0) * page)
				if got := kernel.Discarded.Swap(0); got != want {
					t.Fatalf("discarding %d..%d freed %d bytes, not %d", from, to, got, want)
				}
			}
		}
		region.PreferHugePages()
		if huge := kernel.HugePages.Load(); huge != (page == block) {
			t.Errorf("huge pages are asked for: %v", huge)
		}
	})
}
