package tail

import (
	"math/rand/v2"
	"testing"

	"skerry/internal/memory/memorytest"
)

func TestWhatIsSetAsideLeavesMemory(t *testing.T) {
	memorytest.OnEveryPageSize(t, func(t *testing.T, kernel *memorytest.Kernel) {
		const block, pages = 4096, 1024
		pool, err := NewPool(block*pages, block)
		if err != nil {
			t.Fatal(err)
		}
		defer pool.Close()
		tails := make([]Tail, pages)
		for i := range tails {
			tails[i].Reset(pool, 0)
			tails[i].Append(make([]byte, block))
		}
		// The pages reach their files in no order, as they do after a while in use.
		for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(pages) {
			tails[i].Wrote(0, block)
		}
		if !pool.SetAside(pages/2) || kernel.Discarded.Load() != block*pages/2 {
			t.Errorf("%d bytes were freed, of %d", kernel.Discarded.Load(), block*pages/2)
		}
	})
}
