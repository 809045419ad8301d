package manifest

import (
	"runtime"
	"testing"

	"skerry/tiering/internal/extent"
)

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A month of rounds each add a shared object, which lives for so many of them.
func TestAManifestInMemoryForgetsWhatWasDeletedAndPacksTheRest(t *testing.T) {
	const rounds = 30 * 288
	for lifetime, limit := range map[int64]int64{100: 32 << 10, rounds: 32 * rounds} {
		before, m := heapBytes(), &Manifest{}
		object := func(age int64) extent.Object {
			return extent.Object{Manifest: m.Number - age, Writer: 1 << 31, Number: 1}
		}
		for range rounds {
			m = m.Next(1)
			m.SetUsage(object(0), Usage{Size: 1 << 20, Live: 1 << 20})
			if m.Number > lifetime {
				m.Release(extent.Extent{Kind: extent.Shared, Object: object(lifetime), Size: 1 << 20})
				m.Collected(object(lifetime + 2))
			}
			must(m.Seal())
		}
		if held := heapBytes() - before; held > limit || len(m.Shared()) != int(lifetime) {
			t.Errorf("with %d objects, it holds %d bytes", len(m.Shared()), held)
		}
	}
}
