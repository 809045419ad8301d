package storage

import (
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
)

func TestEachIntervalCompactsBesideASecondTier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := roomy(memdisk.New(1))
		options.Remote, options.CleanerInterval = unreachable{}, time.Minute
		s := open(t, options)
		l := create(t, s, LogConfig{Compact: true, SegmentBytes: 1})
		time.Sleep(time.Second)
		for round := range 4 {
			for range 3 {
				write(t, l, protocol.NewBatch(s.Clock().Now(),
					protocol.Record{Key: []byte("key"), Value: []byte("value")}))
			}
			time.Sleep(options.CleanerInterval)
			var records int32
			ok(t, l.Scan(0, func(b protocol.Batch) error { records += b.Count(); return nil }))
			if records != 2 { // the last that is sealed, and the active segment's
				t.Errorf("%d records are left after interval %d", records, round)
			}
		}
	})
}
