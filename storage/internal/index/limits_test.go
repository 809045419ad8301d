package index

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"pgregory.net/rapid"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/limittest"
	"skerry/internal/testkit/memdisk"
)

func drawEntry(t *rapid.T) Entry {
	n := limittest.Number
	return Entry{Position: n(t), Offset: n(t), MaxTimestamp: n(t), AppendTime: n(t), Checksum: uint32(n(t))}
}

func drawIndex(t *rapid.T) Index {
	return Index{
		stored: max(int(limittest.Natural(t)), 0), floor: drawEntry(t), end: drawEntry(t),
		recent: limittest.Many(t, 70_000, drawEntry), undated: limittest.Number(t),
	}
}

func TestAnIndexReadsBackInEitherVersion(t *testing.T) {
	limittest.Each(t, 60, drawIndex, func(x Index) {
		r := kbin.Reader{Src: x.AppendTo(nil)}
		first := r
		if got := Decode(&r); r.Complete() != nil || len(r.Src) > 0 || !reflect.DeepEqual(got, x) {
			t.Errorf("an index of %d entries reads back as another", len(x.recent))
		}
		// Version 1 is the same without its first two numbers.
		_, _, x.undated = first.Varlong(), first.Varlong(), x.end.AppendTime
		if got := Decode(&first); first.Complete() != nil || !reflect.DeepEqual(got, x) {
			t.Errorf("an index of %d entries in version 1 reads back as another", len(x.recent))
		}
	})
}

func TestASideFileReadsBackPastFourGiB(t *testing.T) {
	const slotBytes = 40
	for _, stored := range []int{0, 1 << 31 / slotBytes, 1 << 32 / slotBytes} {
		file, err := memdisk.New(1).Open("index", vfs.Write|vfs.Create)
		if err != nil {
			t.Fatal(err)
		}
		limittest.Each(t, 20, func(t *rapid.T) []Entry {
			return limittest.Many(t, 300, drawEntry)
		}, func(entries []Entry) {
			x := Index{stored: max(stored-3, 0), recent: entries}
			first := x.stored
			if err := x.Store(file, len(entries)); err != nil {
				t.Fatal(err)
			}
			var r Reader
			x.Stored(len(entries))
			r.Reset(x, 0, file)
			for i, want := range entries {
				if got, err := r.storedEntry(first + i); got != want || err != nil {
					t.Fatalf("entry %d is %+v (%v), want %+v", first+i, got, err, want)
				}
			}
		})
	}
}
