package storage

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/segment"
)

func TestAStalledCompactionIsReportedUntilItIsOver(t *testing.T) {
	failRewrites := func(disk *memdisk.Disk) {
		disk.Intercept(func(c memdisk.Call) (fault memdisk.Fault) {
			if c.Kind == memdisk.Create && strings.HasSuffix(c.Name, ".1"+segment.DataSuffix) {
				fault.Err = syscall.EIO
			}
			return fault
		})
	}
	for name, c := range map[string]struct {
		cause string
		begin func(*memdisk.Disk)
		end   func(*memdisk.Disk, *Log)
	}{
		"failing": {"input/output", failRewrites, func(disk *memdisk.Disk, _ *Log) { disk.Intercept(nil) }},
		"no longer compacted": {
			"input/output", failRewrites, func(_ *memdisk.Disk, l *Log) { l.Configure(LogConfig{}) },
		},
		"without room": {
			"too little room", takeTheRest, func(disk *memdisk.Disk, _ *Log) { disk.SetCapacity(64 << 20) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, 64<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
				s := open(t, o)
				l := create(t, s, LogConfig{})
				for i := range 25 {
					put(t, l, i*99, i*99+100, 1000, map[string]string{})
				}
				ok(t, sealDurably(l))
				time.Sleep(time.Minute)
				c.begin(disk)
				time.Sleep(5 * time.Second) // the store measures its room before the first round
				l.Configure(table)
				time.Sleep(2 * time.Minute)
				got := s.CompactionStalls()
				if len(got) != 1 || got[0].Log != l.ID() || got[0].For < time.Minute ||
					!strings.Contains(got[0].Cause, c.cause) {
					t.Errorf("the stalls are %+v", got)
				}
				c.end(disk, l)
				time.Sleep(time.Minute)
				if got := s.CompactionStalls(); len(got) > 0 {
					t.Errorf("%+v is left", got)
				}
			})
		})
	}
}
