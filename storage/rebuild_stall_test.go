package storage

import (
	"testing"
	"testing/synctest"

	"skerry/internal/testkit/memdisk"
)

func TestAnIndexRebuildKeepsNoOtherReadWaiting(t *testing.T) {
	// A search meets some of these slots first, and the walk from one stretch to the next meets the others.
	for _, eighths := range []int{2, 3, 5, 7} {
		synctest.Test(t, func(t *testing.T) {
			disk := memdisk.New(1)
			s := open(t, roomy(disk))
			l, batches := create(t, s, LogConfig{}), randomBatches(1, 2000, 20_000)
			write(t, l, batches...)
			ok(t, s.Close())
			name := l.log.Active().IndexName()
			flip(t, disk, name, len(must(disk.ReadFile(name)))*eighths/8)
			l = open(t, roomy(disk)).Log(l.ID())
			stall := make(chan struct{})
			disk.Intercept(func(c memdisk.Call) memdisk.Fault {
				if c.Name == name && c.Kind == memdisk.Write {
					return memdisk.Fault{Stall: stall}
				}
				return memdisk.Fault{}
			})
			read := make(chan error)
			go func() {
				_, err := consume(l, 64<<20)
				read <- err
			}()
			synctest.Wait()
			if len(walks) > 0 {
				t.Error("the reader keeps its buffer while the index is rebuilt")
			}
			close(stall)
			ok(t, <-read)
			if l.store.Ledger().Repairs != 1 {
				t.Errorf("the ledger is %+v", l.store.Ledger())
			}
		})
	}
}
