package keymap

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
)

var errRead = errors.New("the read failed")

// randomKeys has none twice before dirty. Some are empty, long with one start, or shaped like another's digest.
func randomKeys(random *rand.Rand, dirty, end int) (keys []string) {
	long := strings.Repeat("k", maxKeyBytes)
	for offset := range end {
		n := offset
		if offset >= dirty {
			n = random.IntN(end / 2)
		}
		shapes := []string{fmt.Sprint(n), fmt.Sprint(long, n), string(bounded(fmt.Append(nil, long, n-1)))}
		keys = append(keys, shapes[n%3])
	}
	keys[random.IntN(end)], keys[end-1] = "", ""
	return keys
}

func TestAMapAgreesWithAModelWhateverGoesWrong(t *testing.T) {
	for seed := range uint64(300) {
		random, disk := rand.New(rand.NewPCG(seed, 0)), memdisk.New(seed)
		dirty, room := random.IntN(200), []int64{0, random.Int64N(20_000), 1 << 30}[seed%3]
		keys, failAt := randomKeys(random, dirty, 600), int64(0)
		options := Options{
			Dirty: int64(dirty), End: int64(len(keys)), Name: "dir/keys", MaxKeys: 10 + random.IntN(400),
			SaveBytes: 1 + random.Int64N(50_000), SaveAlways: random.IntN(2) == 0,
			Grow: func(size int64) error { return map[bool]error{true: ErrNoRoom}[size > room] },
			Scan: func(from, to int64, visit func(protocol.Batch) error) (err error) {
				for base := from / 5 * 5; base < to && err == nil; base += 5 {
					var records []protocol.Record
					for _, key := range keys[base : base+5] {
						records = append(records, protocol.Record{Key: append([]byte{}, key...)})
					}
					b := protocol.NewBatch(0, records...)
					b.Stamp(base, 0)
					if base == failAt {
						return errRead
					}
					err = visit(b)
				}
				return err
			},
		}
		for range 4 {
			options.FS, failAt = disk, random.Int64N(120)*5
			disk.CutPowerAt(1 + random.IntN(60))
			if m, err := Build(t.Context(), options); err == nil {
				_ = errors.Join(m.SetNote([]byte("note")), m.Close()) // the power may be off
			}
			disk = disk.Reboot()
			if data, _ := disk.ReadFile(options.Name); len(data) > 0 && random.IntN(4) == 0 {
				data[random.IntN(len(data))] ^= 1
				_ = disk.WriteFile(options.Name, data)
			}
		}
		options.FS, failAt = disk, -1
		m, err := Build(t.Context(), options)
		if err != nil || m.Reached() <= options.Dirty || room == 1<<30 && m.Reached() != options.End {
			t.Fatalf("seed %d: %v, or the map ends early", seed, err)
		}
		latest := map[string]int{}
		for offset, key := range keys[:m.Reached()] {
			latest[key] = offset
		}
		for offset, key := range keys {
			if got, err := m.Superseded([]byte(key), int64(offset)); err != nil || got != (latest[key] > offset) {
				t.Fatalf("seed %d: offset %d is superseded: %v, %v", seed, offset, got, err)
			}
		}
	}
}
