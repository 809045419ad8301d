package writer

import (
	"skerry/internal/testkit/memdisk"
	"sync"
	"testing"
	"testing/synctest"
)

func TestSmallAppendsDoNotOvertakeAWideChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		w := open(t, disk, 8<<20, 8<<20)
		var wide Change
		var l *Log
		for range 300 {
			l = create(t, w)
			write(t, w, l, plainBatch())
			wide.Appends = append(wide.Appends, LogBatch{l, plainBatch()})
		}
		stall := make(chan struct{})
		disk.Intercept(func(memdisk.Call) memdisk.Fault { return memdisk.Fault{Stall: stall} })
		for range maxInFlight + 1 { // the last stays pending
			must(w.Append(l, plainBatch(), 1000))
			w.HurryCommit(false)
		}

		var group sync.WaitGroup
		var small Appended
		group.Go(func() { must(w.Apply(&wide)) })
		synctest.Wait()
		group.Go(func() { small = must(w.Append(l, plainBatch(), 1000)) })
		synctest.Wait()
		close(stall)
		group.Wait()
		if want := int64(maxInFlight + 3); small.Offset != want {
			t.Errorf("the small append got offset %d, want %d, after the wide one", small.Offset, want)
		}
	})
}
