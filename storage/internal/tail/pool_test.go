package tail

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"skerry/internal/testkit/memorytest"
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

func TestATailGoesOnFromThePoolIntoOverdrafts(t *testing.T) {
	const block, pages = 4096, 16
	pool, err := NewPool(block*pages, block)
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	data := make([]byte, (pages+2*16)*block)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	var tail Tail
	tail.Reset(pool, 0)
	tail.Append(data[:pages*block])
	for more := range slices.Chunk(data[pages*block:], 16*block) {
		if err := pool.Overdraw(16); err != nil {
			t.Fatal(err)
		}
		tail.Append(more)
	}
	var pins Pins
	buffers := tail.Pin(nil, &pins, 0, tail.Size())
	if len(buffers) > 3 || !bytes.Equal(slices.Concat(buffers...), data) {
		t.Errorf("the %d buffers are not what was appended, in one buffer for each mapping", len(buffers))
	}
}
