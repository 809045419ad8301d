package transactions

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"pgregory.net/rapid"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/limittest"
	"skerry/internal/testkit/memdisk"
)

func TestOpenTransactionsReadBack(t *testing.T) {
	limittest.Each(t, 40, func(t *rapid.T) (o Open) {
		first := limittest.Natural(t)
		for i, offset := range limittest.Many(t, 70_000, limittest.Natural) {
			o.begin(transaction{offset, first ^ int64(i)})
		}
		return o
	}, func(o Open) {
		positionOf := func(first int64) int64 { return math.MaxInt64 - first }
		r := kbin.Reader{Src: o.AppendTo(nil, positionOf)}
		got := DecodeOpen(&r, func(first, position int64) {
			if position != positionOf(first) {
				t.Errorf("the position of offset %d reads back as %d", first, position)
			}
		})
		if r.Complete() != nil || len(r.Src) > 0 || !reflect.DeepEqual(got, o) {
			t.Errorf("%d transactions read back as others", len(o.get().byOffset))
		}
	})
}

func TestAbortsReadBackFromTheStateAndTheSideFile(t *testing.T) {
	limittest.Each(t, 30, func(t *rapid.T) (x Aborts) {
		first := min(limittest.Natural(t), 1<<62)
		for i, producer := range limittest.Many(t, 33_000, limittest.Natural) {
			x.Add(Abort{Producer: producer, First: first, Marker: first + int64(i) + 1, Stable: first})
		}
		return x
	}, func(x Aborts) {
		want := x.get().recent
		file, err := memdisk.New(1).Open("aborts", vfs.Write|vfs.Create)
		if err != nil {
			t.Fatal(err)
		}
		for _, stored := range []int{0, len(want) / 2} {
			if err := x.Store(file, stored); err != nil {
				t.Fatal(err)
			}
			x.Stored(stored)
			r := kbin.Reader{Src: x.AppendTo(nil)}
			read := DecodeAborts(&r)
			got, _, err := read.Search(nil, file, x.Floor(), x.End())
			if err != nil || r.Complete() != nil || read.Floor() != x.Floor() || !slices.Equal(got, want) {
				t.Errorf("%d aborts with %d in the side file read back as %d: %v", len(want), stored, len(got), err)
			}
		}
	})
}
