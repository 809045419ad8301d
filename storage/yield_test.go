package storage

import (
	"math/rand/v2"
	"testing"

	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
)

func TestTailsYieldMemoryAndLoseNothing(t *testing.T) {
	s := open(t, roomy(memdisk.New(1)))
	l, size := create(t, s, LogConfig{}), s.options.TailBytes
	resident := func() int64 {
		l.log.Lock()
		defer l.log.Unlock()
		var bytes int64
		for _, seg := range l.log.Segments {
			bytes += seg.Tail.Size() - seg.Tail.Start()
		}
		return bytes
	}
	var stored []protocol.Batch
	fill := func(seed uint64) {
		batches := randomBatches(seed, int(size/5000), 20_000)
		write(t, l, batches...)
		stored = append(stored, batches...)
	}
	fill(1)
	s.YieldTails(t.Context(), size*3/4)
	fill(2)
	if resident() > size/4 {
		t.Errorf("the tails hold %d bytes of %d, having yielded three quarters", resident(), size)
	}
	large := randomBatch(rand.New(rand.NewPCG(1, 0)), 1, int(size/3))
	write(t, l, large)
	stored = append(stored, large)
	s.YieldTails(t.Context(), 0)
	fill(3)
	if resident() < size/2 {
		t.Errorf("the tails hold only %d bytes of %d, having got them back", resident(), size)
	}
	wantLog(t, crash(t, s).Log(l.ID()), stored)
}
