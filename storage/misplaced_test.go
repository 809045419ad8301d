package storage

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/segment"
)

// alike returns batches that differ from those of another text only in their bytes: not in size, count or time.
func alike(text string, count int) (batches []protocol.Batch) {
	for i := range count {
		batches = append(batches,
			protocol.NewBatch(1000, protocol.Record{Value: fmt.Appendf(nil, "%s %900d", text, i)}))
	}
	return batches
}

// twoLogs returns a stopped store's disk, and the active segments of its two logs.
func twoLogs(
	t *testing.T, config LogConfig, a, b []protocol.Batch,
) (disk *memdisk.Disk, ours, theirs *segment.Segment) {
	t.Helper()
	disk = memdisk.New(1)
	s := open(t, roomy(disk))
	first, second := create(t, s, config), create(t, s, config)
	write(t, first, a...)
	write(t, second, b...)
	ok(t, s.Close())
	return disk, first.log.Active(), second.log.Active()
}

func copyFile(t *testing.T, disk *memdisk.Disk, from, to string) {
	t.Helper()
	if data, err := disk.ReadFile(from); err == nil { // a small segment has no side file
		ok(t, disk.WriteFile(to, data))
	}
}

// survivors reads a log as a client that retries, and returns the batches that have records.
func survivors(t *testing.T, l *Log) []protocol.Batch {
	t.Helper()
	var data []byte
	patiently(t, func() (err error) { data, err = consume(l, 1<<20); return err })
	return slices.DeleteFunc(split(data), func(b protocol.Batch) bool { return b.Count() == 0 })
}

func wantSurvivors(t *testing.T, l *Log, want []protocol.Batch) {
	t.Helper()
	if got := survivors(t, l); !bytes.Equal(join(got), join(want)) {
		t.Fatalf("%d batches are served, want %d; the ledger has %+v", len(got), len(want), l.store.Ledger())
	}
}

func TestAnotherLogsSegmentIsNeverAdopted(t *testing.T) {
	for name, logs := range map[string]func() (ours, theirs []protocol.Batch){
		"small and alike": func() (_, _ []protocol.Batch) { return alike("ours", 10), alike("them", 10) },
		"large and alike": func() (_, _ []protocol.Batch) { return alike("ours", 1500), alike("them", 1500) },
		"shorter":         func() (_, _ []protocol.Batch) { return alike("ours", 10), alike("them", 6) },
		"longer":          func() (_, _ []protocol.Batch) { return alike("ours", 100), alike("them", 1500) },
		"wider":           func() (_, _ []protocol.Batch) { return alike("ours", 10), alike("theirs", 10) },
		"unlike": func() (_, _ []protocol.Batch) {
			return randomBatches(1, 900, 3000), randomBatches(2, 900, 3000)
		},
	} {
		for _, how := range []string{"alone", "with its index", "and found by fsck"} {
			t.Run(name+", "+how, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					written, other := logs()
					disk, ours, theirs := twoLogs(t, LogConfig{}, written, other)
					copyFile(t, disk, theirs.Name, ours.Name)
					if how != "alone" {
						copyFile(t, disk, theirs.IndexName(), ours.IndexName())
					}
					all := []OffsetRange{{First: 0, Last: ours.Index.End().Offset - 1}}
					if how == "and found by fsck" {
						if _, left := check(t, roomy(disk), false); len(left) == 0 || !slices.Equal(left[0].Lost, all) {
							t.Errorf("fsck finds %+v", left)
						}
						check(t, roomy(disk), true)
					}
					s := open(t, roomy(disk))
					wantSurvivors(t, s.Log(ours.Log.ID), nil)
					wantLog(t, s.Log(theirs.Log.ID), other)
					found := s.Ledger().Incidents
					if len(found) != 1 || !slices.Equal(found[0].Lost, all) ||
						!strings.Contains(found[0].What, "replaced") {
						t.Fatalf("the ledger has %+v", found)
					}
					if !bytes.HasPrefix(must(disk.ReadFile(found[0].Kept)), join(other)) {
						t.Error("the misplaced file was not kept whole")
					}
				})
			})
		}
	}
}

func TestAMisplacedFileCostsNoLaterRecord(t *testing.T) {
	for _, later := range []int{3, 3000} {
		synctest.Test(t, func(t *testing.T) {
			disk, ours, theirs := twoLogs(t, LogConfig{}, alike("ours", 1500), alike("them", 1500))
			copyFile(t, disk, theirs.Name, ours.Name)
			copyFile(t, disk, theirs.IndexName(), ours.IndexName())
			s := open(t, roomy(disk))
			l, batches := s.Log(ours.Log.ID), alike("next", later)
			write(t, l, batches...)
			ok(t, s.writer.Checkpoint())
			s.writer.ReleaseIdleTails()
			s.writer.ReleaseIdleTails()
			wantSurvivors(t, l, batches)
		})
	}
}

func TestSwappedSegmentsLoseNothing(t *testing.T) {
	for _, count := range []int{10, 1500} {
		for _, withIndex := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				a, b := alike("ours", count), alike("theirs", count+50)
				disk, ours, theirs := twoLogs(t, LogConfig{}, a, b)
				swap := func(x, y string) {
					ok(t, errors.Join(disk.Rename(x, "x"), disk.Rename(y, x), disk.Rename("x", y)))
				}
				swap(ours.Name, theirs.Name)
				if withIndex && count > 10 {
					swap(ours.IndexName(), theirs.IndexName())
				}
				s := open(t, roomy(disk))
				wantSurvivors(t, s.Log(ours.Log.ID), a)
				wantSurvivors(t, s.Log(theirs.Log.ID), b)
				if s.Ledger().Losses > 0 {
					t.Errorf("the ledger has %+v", s.Ledger())
				}
			})
		}
	}
}

func TestAnOldBackupOfASegmentKeepsWhatItHas(t *testing.T) {
	for _, count := range []int{10, 1500} {
		synctest.Test(t, func(t *testing.T) {
			batches := alike("ours", 2*count)
			disk, ours, _ := twoLogs(t, LogConfig{}, batches, alike("them", count))
			ok(t, disk.WriteFile(ours.Name, join(batches[:count])))
			s := open(t, roomy(disk))
			wantSurvivors(t, s.Log(ours.Log.ID), batches[:count])
			if s.Ledger().LostOffsets != int64(count) {
				t.Errorf("the ledger has %+v", s.Ledger())
			}
		})
	}
}

func TestAMisplacedSecondCopyIsNotAdopted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		batches := alike("ours", 10)
		disk, ours, theirs := twoLogs(t, LogConfig{Internal: true, Compact: true}, batches, alike("them", 10))
		copyFile(t, disk, theirs.CopyName(), ours.CopyName())
		flipText(t, disk, ours.Name, "ours")
		wantSurvivors(t, open(t, roomy(disk)).Log(ours.Log.ID), batches[1:])
	})
}

// With records of one size, an earlier segment's index has the right positions and the wrong offsets.
func TestAnotherSegmentsIndexIsRebuilt(t *testing.T) {
	disk := memdisk.New(1)
	s := open(t, roomy(disk))
	l, batches := create(t, s, LogConfig{SegmentBytes: 1 << 20}), alike("ours", 2500)
	write(t, l, batches...)
	ok(t, s.Close())
	copyFile(t, disk, l.log.Segments[0].IndexName(), l.log.Segments[1].IndexName())
	s = open(t, roomy(disk))
	offset := l.log.Segments[1].Base + 100
	if got := must(fetch(s.Log(l.ID()), offset, 1, true)); !bytes.Equal(got, batches[offset]) {
		t.Errorf("a fetch of offset %d gave offset %d", offset, protocol.Batch(got).BaseOffset())
	}
	wantLog(t, s.Log(l.ID()), batches)
	if s.Ledger().Losses > 0 {
		t.Errorf("the ledger has %+v", s.Ledger())
	}
}

func TestAnotherSegmentsIndexOfAbortsIsRebuilt(t *testing.T) {
	for name, skipped := range map[string]int{"at the same offsets": 0, "at others": 1} {
		t.Run(name, func(t *testing.T) {
			disk := memdisk.New(1)
			s := open(t, roomy(disk))
			ours, theirs := create(t, s, LogConfig{}), create(t, s, LogConfig{})
			write(t, theirs, alike("them", skipped)...)
			for range 20 {
				for producer, l := range []*Log{ours, theirs} {
					ok(t, apply(s, func(c *Change) {
						c.Append(l, protocol.NewTransactionalBatch(int64(producer), 0, 1,
							protocol.Record{Value: []byte("no")}))
						c.Append(l, protocol.NewMarker(int64(producer), 0, false, 0, 1))
					}))
				}
			}
			ok(t, s.Close())
			copyFile(t, disk, theirs.log.Active().AbortsName(), ours.log.Active().AbortsName())
			if _, left := check(t, roomy(disk), false); len(left) != 1 {
				t.Errorf("fsck finds %+v", left)
			}
			if got := committedValues(t, open(t, roomy(disk)).Log(ours.ID())); len(got) > 0 {
				t.Errorf("%d aborted records show", len(got))
			}
		})
	}
}

func TestARebuildDoesNotAdoptASegmentOfOtherOffsets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		s := open(t, tiny(disk))
		ours, theirs := create(t, s, LogConfig{SegmentBytes: 100_000}), create(t, s, LogConfig{SegmentBytes: 60_000})
		batches := alike("ours", 400)
		write(t, ours, batches...)
		write(t, theirs, alike("them", 400)...)
		ok(t, s.Close())
		copyFile(t, disk, theirs.log.Segments[1].Name, ours.log.Segments[1].Name)
		for _, name := range must(disk.List("checkpoints")) {
			ok(t, disk.Remove("checkpoints/"+name))
		}
		want := slices.Delete(batches, int(ours.log.Segments[1].Base), int(ours.log.Segments[2].Base))
		wantSurvivors(t, open(t, tiny(disk)).Log(ours.ID()), want)
	})
}

// Whatever byte is changed, no other batch is lost. If no record has changed, none is.
func TestAChangedByteCostsAtMostItsBatch(t *testing.T) {
	for seed := range uint64(sized(40, 2000)) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			batches := randomBatches(seed, 1+random.IntN(100), 3000)
			disk, ours, _ := twoLogs(t, LogConfig{}, batches, nil)
			victim, at := random.IntN(len(batches)), random.IntN(30)
			data, size := must(disk.ReadFile(ours.Name)), 1
			if at < 8 {
				size = 8 - at // an offset comes back whatever has become of it
			}
			for i := range size {
				data[len(join(batches[:victim]))+at+i] ^= byte(1 + random.IntN(255))
			}
			ok(t, disk.WriteFile(ours.Name, data))
			if at >= 21 {
				batches = slices.Delete(batches, victim, victim+1)
			}
			s := open(t, roomy(disk))
			wantSurvivors(t, s.Log(ours.Log.ID), batches)
			time.Sleep(time.Minute)
			if ledger := s.Ledger(); len(ledger.Incidents) != 1 || ledger.Incidents[0].Repaired != (at < 21) {
				t.Errorf("seed %d: the ledger has %+v", seed, ledger)
			}
		})
	}
}
