package memory

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
)

func TestBuffersNeverOwnMoreThanTheirLimit(t *testing.T) {
	b := NewBuffers(1 << 20)
	random := rand.New(rand.NewPCG(1, 2))
	var lent [][]byte
	for range 2000 {
		size := 1 + random.IntN(b.Largest()>>random.IntN(8))
		buf := b.TryGet(size)
		for ; buf == nil; buf = b.TryGet(size) {
			b.Put(lent[0])
			lent = lent[1:]
		}
		lent = append(lent, buf)
		if len(buf) != size || b.owned > b.limit {
			t.Fatalf("asked for %d bytes and got %d, with %d owned", size, len(buf), b.owned)
		}
	}
}

func TestAnOversizeBufferLeavesRoomForSmallOnesAndIsNotKept(t *testing.T) {
	b := NewBuffers(1 << 20)
	large, small := b.TryGet(1<<20), b.TryGet(100<<10)
	if len(large) != 1<<20 || small == nil || b.TryGet(1<<20) != nil {
		t.Fatalf("got %d and %d bytes", len(large), len(small))
	}
	b.Put(large)
	if b.owned != cap(small) {
		t.Errorf("%d bytes are still owned", b.owned)
	}
}

func TestALargeBorrowerIsNotOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBuffers(1 << 20)
		first, got := b.TryGet(512<<10), make(chan []byte)
		go func() {
			buf, _ := b.Get(t.Context(), b.Largest())
			got <- buf
		}()
		synctest.Wait()
		if b.Waiting() == 0 || b.TryGet(10) != nil {
			t.Error("a small borrower went ahead of a waiting one")
		}
		b.Put(first)
		if buf := <-got; len(buf) != b.Largest() {
			t.Errorf("got %d bytes", len(buf))
		}
	})
}
