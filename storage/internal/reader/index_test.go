package reader

import (
	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writertest"
	"testing"
	"testing/synctest"
)

func TestAnIndexRebuildKeepsNoOtherReadWaiting(t *testing.T) {
	// A search meets some of these slots first, and the walk from one chunk to the next meets the others.
	for _, eighths := range []int{2, 3, 5, 7} {
		synctest.Test(t, func(t *testing.T) {
			disk := memdisk.New(1)
			w := writertest.Open(t, disk, nil)
			l := writertest.Create(t, w, segment.Config{})
			writertest.Write(t, w, l, 2000, 10_000)
			writertest.OK(t, w.Checkpoint())
			disk = disk.Reboot()
			name := l.Active().IndexName()
			data, err := disk.ReadFile(name)
			writertest.OK(t, err)
			data[len(data)*eighths/8] ^= 1
			writertest.OK(t, disk.WriteFile(name, data))
			w = writertest.Open(t, disk, nil)
			r, stall := New(w.Dir, w, w.Damage), make(chan struct{})
			defer r.EndReadAhead(func(*segment.Segment) bool { return true })
			disk.Intercept(func(c memdisk.Call) memdisk.Fault {
				if c.Name == name && c.Kind == memdisk.Write {
					return memdisk.Fault{Stall: stall}
				}
				return memdisk.Fault{}
			})
			read := make(chan error)
			go func() {
				result, err := r.Read(&w.Logs.Get(l.ID).Log, Request{MaxBytes: 64 << 20})
				if err == nil {
					err = result.Records.ReadAt(make([]byte, l.Active().Size()), 0)
				}
				result.Records.Release()
				read <- err
			}()
			synctest.Wait()
			if len(chunkBuffersInUse) > 0 {
				t.Error("the reader keeps its buffer while the index is rebuilt")
			}
			close(stall)
			writertest.OK(t, <-read)
			if ledger := w.Damage.Ledger(); ledger.Repairs != 1 {
				t.Errorf("the ledger is %+v", ledger)
			}
		})
	}
}
