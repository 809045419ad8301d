package journal

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/internal/testkit/limittest"
	"skerry/internal/testkit/memdisk"
)

func TestRecordsReadBackFromAnyPlaceAndAge(t *testing.T) {
	layout := Layout{Bytes: 512 << 10, Block: 4096, Salt: 7}
	buffer, err := memory.Map(int(layout.Bytes))
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	must(err)
	defer buffer.Unmap()
	type ring struct {
		head     State
		payloads [][]byte
	}
	limittest.Each(t, 60, func(t *rapid.T) ring {
		n := func() int64 { return min(limittest.Natural(t), 1<<62) }
		r := ring{head: State{Boot: uint64(n()), Seq: uint64(n()), Checksum: uint32(n()), Offset: n() &^ 4095}}
		for range 4 {
			most := rapid.SampledFrom([]int{4096, 8192, 64 << 10, 128 << 10}).Draw(t, "record") - HeaderSize
			r.payloads = append(r.payloads, limittest.Bytes(t, most),
				make([]byte, most+rapid.IntRange(0, 1).Draw(t, "past")))
		}
		return r
	}, func(r ring) {
		disk := memdisk.New(1)
		must(Create(disk, layout))
		j, err := Open(disk, layout, r.head, vfs.Write)
		must(err)
		var written, read [][]byte
		for _, payload := range r.payloads {
			if j.Fits(len(payload)) {
				written = append(written, payload)
				j.Seal(append(buffer[:HeaderSize], payload...), j.Head().Seq,
					func(file vfs.File, at int64, piece []byte) {
						_, err := file.WriteAt(piece, at)
						must(err)
					})
			}
		}
		again, err := Open(disk, layout, r.head, 0)
		must(err)
		must(errors.Join(again.Replay(func(payload []byte) error {
			read = append(read, bytes.Clone(payload))
			return nil
		}), again.Close(), j.Close()))
		if !slices.EqualFunc(read, written, bytes.Equal) || again.Head() != j.Head() {
			t.Errorf("%d records up to %+v read back as %d up to %+v", len(written), j.Head(), len(read), again.Head())
		}
	})
}
