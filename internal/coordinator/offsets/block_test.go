package offsets

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestPackedOffsetsReadBackTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		indexes := rapid.SliceOfNDistinct(rapid.Int32Range(0, 12), 1, 10, rapid.ID).Draw(t, "partitions")
		first := blockOf(rapid.Int32().Draw(t, "block")) << 8
		var partitions []partition
		var at Position
		for _, index := range slices.Sorted(slices.Values(indexes)) {
			if rapid.Bool().Draw(t, "differs") {
				at = rapid.Make[Position]().Draw(t, "position")
			}
			at.Offset = rapid.Int64().Draw(t, "offset")
			partitions = append(partitions, partition{first + index, at})
		}
		if got := slices.Collect(unpacking(appendPacked(nil, partitions)).all); !slices.Equal(got, partitions) {
			t.Fatalf("got %v, want %v", got, partitions)
		}
	})
}

// wideCommit is a group's offsets in 200 partitions.
func wideCommit(group int, position func() Position) (records []Record) {
	id := fmt.Sprintf("%036d", group)
	for i := range int32(200) {
		records = append(records, Record{Key: Key{id, "readings", i}, Position: position()})
	}
	return records
}

// tryCommit reports whether there was room.
func tryCommit(s *Store, records []Record) bool {
	if s.RoomFor(records) != nil {
		return false
	}
	for _, r := range records {
		s.Apply(r)
	}
	return true
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// The store has an eighth of the default room.
func TestAWeekOfRandomGroupsFitsAndHostileMovesDoNot(t *testing.T) {
	const room, startsInAWeek = 2 << 20, 7 * 24 * 60 / 8
	before, s, random := liveHeap(), New(room), rand.New(rand.NewPCG(1, 0))
	now := int64(1_800_000_000_000)
	ordinary := func() Position {
		return Position{Offset: 5_000_000_000 + random.Int64N(50_000_000), CommittedAt: now, ExpiresAt: NoExpiry}
	}
	groups := 0
	for ; tryCommit(s, wideCommit(groups, ordinary)); groups++ {
		now += 60_000
	}
	if held := liveHeap() - before; groups < startsInAWeek || held > room {
		t.Errorf("%d groups fit, and take %d bytes", groups, held)
	}

	hostile := func() Position {
		return Position{
			Offset: random.Int64(), LeaderEpoch: random.Int32(), CommittedAt: now, ExpiresAt: random.Int64(),
		}
	}
	for group := range groups - 1 {
		tryCommit(s, wideCommit(group+1, hostile))
	}
	if held := liveHeap() - before; held > room+room/8 {
		t.Errorf("after hostile moves, the offsets take %d bytes", held)
	}
	apart := func() Position { now += random.Int64N(3_600_000); return ordinary() }
	if !tryCommit(s, wideCommit(0, apart)) {
		t.Error("a long-lived group cannot move its offsets")
	}
}
