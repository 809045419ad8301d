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
		s.mu.Lock()
		defer s.mu.Unlock()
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
	if fill(2); resident() > size/4 {
		t.Errorf("the tails hold %d bytes of %d, having yielded three quarters", resident(), size)
	}
	large := randomBatch(rand.New(rand.NewPCG(1, 0)), 1, int(size/3))
	write(t, l, large)
	stored = append(stored, large)
	s.YieldTails(t.Context(), 0)
	if fill(3); resident() < size/2 {
		t.Errorf("the tails hold only %d bytes of %d, having got them back", resident(), size)
	}
	wantLog(t, crash(t, s).Log(l.ID()), stored)
}

func TestRequestsAtTheLimitOnProducersDoNotEachSweep(t *testing.T) {
	s := open(t, roomy(memdisk.New(1)))
	l := create(t, s, LogConfig{})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.producers.total = maxProducers
	for _, now := range []int64{9000, 5000} {
		if _, err := l.checkProducer(fromProducer(protocol.NewBatch(1, protocol.Record{}), 1, 0, 0), now); err == nil || s.producers.lastSweep != 9000 {
			t.Errorf("at %d: got %v, and the last sweep is at %d", now, err, s.producers.lastSweep)
		}
	}
}
