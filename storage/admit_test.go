package storage

import (
	"sync"
	"testing"
	"testing/synctest"

	"skerry/internal/testkit/memdisk"
)

func TestSmallAppendsDoNotOvertakeAWideChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		s := open(t, Options{FS: disk, JournalBytes: 8 << 20, TailBytes: 8 << 20})
		var wide Change
		var l *Log
		for range 300 {
			l = create(t, s, LogConfig{})
			write(t, l, keyed("a", "1"))
			wide.Append(l, keyed("wide", "1"))
		}
		stall := make(chan struct{})
		disk.Intercept(func(memdisk.Call) memdisk.Fault { return memdisk.Fault{Stall: stall} })
		for range maxInFlight + 1 { // the last stays pending
			must(l.Append(keyed("a", "1"), 1000))
			s.mu.Lock()
			s.commits.pending.hurried = true
			s.commitWithin(0)
			s.mu.Unlock()
		}

		var group sync.WaitGroup
		var small Appended
		group.Go(func() { must(s.Apply(&wide)) })
		synctest.Wait()
		group.Go(func() { small = must(l.Append(keyed("small", "1"), 1000)) })
		synctest.Wait()
		close(stall)
		group.Wait()
		if want := int64(maxInFlight + 3); small.Offset != want {
			t.Errorf("the small append got offset %d, want %d, after the wide one", small.Offset, want)
		}
	})
}
