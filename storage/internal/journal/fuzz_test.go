package journal

import (
	"bytes"
	"errors"
	"testing"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/internal/testkit/memdisk"
)

// FuzzJournal writes any bytes over a ring of records. Only those records may come back, in order.
func FuzzJournal(f *testing.F) {
	const records = 6
	layout := Layout{Bytes: 64 << 10, Block: 4096, Salt: 7}
	payloadOf := func(seq uint64) []byte { return bytes.Repeat([]byte{byte(seq)}, int(seq)*1000) }
	f.Add(uint16(4100), []byte("damage"))
	f.Add(uint16(0), make([]byte, 9000))
	f.Fuzz(func(t *testing.T, at uint16, damage []byte) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		disk := memdisk.New(1)
		must(Create(disk, layout))
		j, err := Open(disk, layout, State{}, vfs.Write)
		must(err)
		buffer, err := memory.Map(8192)
		must(err)
		defer buffer.Unmap()
		for seq := range uint64(records) {
			j.Seal(append(buffer[:HeaderSize], payloadOf(seq+1)...), seq,
				func(file vfs.File, offset int64, piece []byte) {
					_, err := file.WriteAt(piece, offset)
					must(err)
				})
		}
		name := Names()[layout.fileAt(int64(at))]
		data, err := disk.ReadFile(name)
		copy(data[int64(at)%layout.fileBytes():], damage)
		must(errors.Join(err, disk.WriteFile(name, data), j.Close()))

		j, err = Open(disk, layout, State{}, 0)
		must(err)
		defer j.Close()
		err = j.Replay(func(payload []byte) error {
			if !bytes.Equal(payload, payloadOf(j.Head().Seq+1)) {
				t.Fatalf("record %d has changed", j.Head().Seq+1)
			}
			return nil
		})
		if !errors.Is(err, ErrDamaged) {
			must(err)
			if j.Head().Seq < records-2 { // one file holds at most the last two
				t.Fatalf("damage after record %d passed for a torn tail", j.Head().Seq)
			}
			return
		}
		survey, err := j.Survey()
		must(err)
		defer survey.Close()
		for _, r := range survey.Records {
			if payload, err := survey.Payload(r); err != nil || !bytes.Equal(payload, payloadOf(r.Seq)) {
				t.Fatalf("record %d has changed: %v", r.Seq, err)
			}
		}
	})
}
