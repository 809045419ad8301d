package storage

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/batchscan"
	"skerry/storage/internal/index"
	"skerry/storage/internal/slots"
	"skerry/storage/internal/transactions"
)

func overwritten(data []byte, at uint16, damage []byte, cut bool) *bytes.Reader {
	data, start := bytes.Clone(data), int(at)%len(data)
	n := copy(data[start:], damage)
	if cut {
		data = data[:start+n]
	}
	return bytes.NewReader(data)
}

// FuzzSideFiles writes any bytes over side files. A search must then be right, or say that they are damaged.
func FuzzSideFiles(f *testing.F) {
	x, disk := index.New(0), memdisk.New(1)
	var aborts transactions.Aborts
	for offset := range int64(100) {
		b := protocol.NewBatch(offset, protocol.Record{Value: make([]byte, index.ChunkBytes)})
		b.Stamp(offset, 0)
		x.Add(b, 1)
		aborts.Add(transactions.Abort{Producer: offset, First: offset - 1, Marker: offset, Stable: offset + 1})
	}
	wholeIndex, wholeAborts := x, aborts
	ok(f, errors.Join(x.Store(must(disk.Open("index", vfs.Write|vfs.Create)), 100),
		aborts.Store(must(disk.Open("aborts", vfs.Write|vfs.Create)), 100)))
	x.Stored(100)
	aborts.Stored(100)
	indexBytes, abortsBytes := must(disk.ReadFile("index")), must(disk.ReadFile("aborts"))
	f.Add(uint16(2000), []byte("damage"), false, uint8(50))
	f.Add(uint16(100), []byte{}, true, uint8(0))
	f.Fuzz(func(t *testing.T, at uint16, damage []byte, cut bool, offset uint8) {
		var stored, whole index.Reader
		stored.Reset(x, 0, overwritten(indexBytes, at, damage, cut))
		whole.Reset(wholeIndex, 0, nil)
		if got, err := stored.ByOffset(int64(offset)); !errors.Is(err, slots.ErrDamaged) &&
			got != must(whole.ByOffset(int64(offset))) {
			t.Fatalf("offset %d is in %+v: %v", offset, got, err)
		}
		want, _, _ := wholeAborts.Search(nil, nil, int64(offset), int64(offset)+5)
		got, _, err := aborts.Search(nil, overwritten(abortsBytes, at, damage, cut), int64(offset), int64(offset)+5)
		if !errors.Is(err, slots.ErrDamaged) && !slices.Equal(got, want) {
			t.Fatalf("the aborts at %d are %v, want %v: %v", offset, got, want, err)
		}
	})
}

// FuzzSifting writes any bytes over a stretch. Each batch that they miss must be found.
func FuzzSifting(f *testing.F) {
	batches, next := randomBatches(1, 12, 100), int64(0)
	for _, b := range batches {
		b.Stamp(next, 0)
		next = b.LastOffset() + 1
	}
	all := join(batches)
	f.Add(uint16(len(batches[0])+9), []byte{1, 2})
	f.Fuzz(func(t *testing.T, at uint16, damage []byte) {
		damage = damage[:min(len(damage), protocol.BatchHeaderSize-1)] // too few to be a batch
		found, last := map[int64]bool{}, int64(math.MinInt64)
		sifter := batchscan.Scanner{Source: overwritten(all, at, damage, false), To: int64(len(all)), End: next}
		ok(t, sifter.Each(func(b protocol.Batch, position int64) error {
			if !b.ChecksumOK() || b.BaseOffset() <= last ||
				b.BaseOffset() != protocol.Batch(all[position:]).BaseOffset() {
				t.Fatalf("the batch at byte %d passed for offset %d", position, b.BaseOffset())
			}
			found[position], last = true, b.LastOffset()
			return nil
		}))
		from, position := int(at)%len(all), 0
		for _, b := range batches {
			if missed := position+len(b) <= from || position >= from+len(damage); missed && !found[int64(position)] {
				t.Fatalf("the sound batch at byte %d is lost", position)
			}
			position += len(b)
		}
	})
}
