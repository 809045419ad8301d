package storage

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
)

func TestAStarvedStoreReadsItsOwnLogsFromTheirSecondCopies(t *testing.T) {
	for _, segmentBytes := range []int64{1, 1 << 20} { // the damaged segment is sealed, or active
		for _, bothCopies := range []bool{false, true} {
			inFakeTime(t, 32<<20, func(t *testing.T, disk *memdisk.Disk, o Options) {
				s := open(t, o)
				l := create(t, s, LogConfig{
					Internal: true, Compact: true, MinDirtyRatio: 1, SegmentBytes: segmentBytes,
				})
				want := map[string]string{"a": "1", "b": "damaged", "c": "3"}
				write(t, l, keyed("a", "1"), keyed("b", "damaged"), keyed("c", "3"))
				seg := locked(l, func(l *writer.Log) *segment.Segment { return l.SegmentAt(1) })
				ok(t, errors.Join(s.writer.Checkpoint(), s.Close()))
				disk = disk.Reboot()
				flipText(t, disk, seg.Name, "damaged")
				if bothCopies {
					flipText(t, disk, seg.CopyName(), "damaged")
				}
				disk.SetCapacity(0)
				o.FS = disk

				s = open(t, o)
				l = s.Log(l.ID())
				got, records, err := latestValues(l)
				if bothCopies {
					if err == nil || !strings.Contains(err.Error(), "free some space") {
						t.Errorf("a loss that cannot be recorded gave %v", err)
					}
					return
				}
				if err != nil || !maps.Equal(got, want) || records != len(want) || len(s.Suspects()) != 1 {
					t.Fatalf("it read %v, with %d segments to mend (%v)", got, len(s.Suspects()), err)
				}
				l.Configure(LogConfig{Internal: true, Compact: true, MinDirtyRatio: 1})
				disk.SetCapacity(32 << 20)
				time.Sleep(2 * repairRetryPause)
				wantValues(t, l, want)
				if len(s.Suspects()) > 0 || s.Ledger().Losses > 0 {
					t.Errorf("with room, there is %v to mend, and the ledger is %+v", s.Suspects(), s.Ledger())
				}
			})
		}
	}
}
