package storage

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/journal"
)

func flip(t *testing.T, disk *memdisk.Disk, name string, at int) {
	t.Helper()
	data := must(disk.ReadFile(name))
	data[at] ^= 1
	ok(t, disk.WriteFile(name, data))
}

func flipText(t *testing.T, disk *memdisk.Disk, name, text string) {
	t.Helper()
	flip(t, disk, name, bytes.Index(must(disk.ReadFile(name)), []byte(text)))
}

func contents(disk *memdisk.Disk) (all []byte) {
	for _, name := range disk.Files() {
		all = append(append(all, name...), must(disk.ReadFile(name))...)
	}
	return all
}

// wantRefusal checks that Open fails with a message, and changes nothing.
func wantRefusal(t *testing.T, disk *memdisk.Disk, message string) {
	t.Helper()
	before := contents(disk)
	s, err := Open(roomy(disk))
	if err == nil {
		_ = s.Close()
	}
	if err == nil || !strings.Contains(err.Error(), message) {
		t.Fatalf("Open returned %v, want %q", err, message)
	}
	if !bytes.Equal(contents(disk), before) {
		t.Error("the refusal changed the directory")
	}
}

func TestDamageIsNotTakenForATornTail(t *testing.T) {
	record := func(text string, size int) protocol.Batch {
		return protocol.NewBatch(1,
			protocol.Record{Value: slices.Concat(make([]byte, size), []byte(text), make([]byte, size))})
	}
	for _, c := range []struct {
		name, text string
		idle       time.Duration
		lost       int
		torn       bool
	}{
		{name: "in the middle", text: "first"},
		{name: "in a run", text: "large", lost: 1},
		{name: "in the last commit", text: "final", lost: 2, torn: true},
		{name: "in the last commit, once vouched for", text: "final", lost: 2, idle: 3 * time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := memdisk.New(1)
				s := open(t, roomy(disk))
				l := create(t, s, LogConfig{})
				batches := []protocol.Batch{record("first", 0), record("large", 100_000), record("final", 0)}
				// A run takes in the block that it starts in, and this keeps the first record out of that.
				batches[0] = record("first", 3000)
				for _, b := range batches {
					write(t, l, b)
				}
				time.Sleep(c.idle)
				synctest.Wait()
				disk = disk.Reboot()
				if c.text == "large" {
					flipText(t, disk, l.log.Active().Name, c.text)
				} else {
					flipText(t, disk, journal.Names()[0], c.text)
				}
				s = open(t, roomy(disk))
				l = s.Log(l.ID())
				batches[c.lost] = protocol.NewGap(int64(c.lost), int64(c.lost), 0)
				if c.lost == 2 {
					batches = batches[:2]
				}
				wantLog(t, l, batches)
				ledger := s.Ledger()
				if ledger.CatalogInDoubt == (c.torn || c.text == "large") || (l.Bounds().Epoch == 0) != c.torn {
					t.Errorf("the epoch is %d, and the ledger %+v", l.Bounds().Epoch, ledger)
				}
			})
		})
	}
}

func TestANewerFormatIsRefusedAndChangesNothing(t *testing.T) {
	for message, damage := range map[string]func(*testing.T, *memdisk.Disk){
		"the data has format 999": func(t *testing.T, d *memdisk.Disk) {
			ok(t, d.WriteFile(identity.File, []byte(`{"format": 999}`)))
		},
		"its format is 99": func(t *testing.T, d *memdisk.Disk) {
			for _, name := range must(d.List("checkpoints")) {
				ok(t, d.WriteFile("checkpoints/"+name, []byte("SKC\x63 and whatever follows")))
			}
		},
		"skerry.json is missing": func(t *testing.T, d *memdisk.Disk) {
			ok(t, errors.Join(d.Remove(identity.File), d.Remove(identity.File+".copy")))
		},
		"it fails its checksum": func(t *testing.T, d *memdisk.Disk) {
			flipText(t, d, identity.File, "4096")
			flipText(t, d, identity.File+".copy", "4096")
		},
	} {
		t.Run(message, func(t *testing.T) {
			disk := memdisk.New(1)
			s := open(t, roomy(disk))
			write(t, create(t, s, LogConfig{}), randomBatches(1, 3, 100)...)
			ok(t, s.Close())
			damage(t, disk)
			wantRefusal(t, disk, message)
		})
	}
}

var sideFileDamage = map[string]func(*testing.T, *memdisk.Disk, string){
	"flipped": func(t *testing.T, d *memdisk.Disk, name string) {
		flip(t, d, name, min(300, len(must(d.ReadFile(name)))-1))
	},
	"truncated": func(t *testing.T, d *memdisk.Disk, name string) {
		ok(t, d.WriteFile(name, must(d.ReadFile(name))[:50]))
	},
	"missing": func(t *testing.T, d *memdisk.Disk, name string) { ok(t, d.Remove(name)) },
}

func TestADamagedIndexIsRebuilt(t *testing.T) {
	for name, damage := range sideFileDamage {
		t.Run(name, func(t *testing.T) {
			disk := memdisk.New(1)
			s := open(t, roomy(disk))
			l, batches := create(t, s, LogConfig{}), randomBatches(1, 300, 20_000)
			write(t, l, batches...)
			ok(t, s.Close())
			damage(t, disk, l.log.Active().IndexName())
			wantLog(t, open(t, roomy(disk)).Log(l.ID()), batches)
		})
	}
}

func TestOnlyTheDamagedBatchIsLost(t *testing.T) {
	const victim = 50
	for field, at := range map[string]int{
		"offset": 7, "length": 10, "huge length": 8, "epoch": 15, "checksum": 18, "value": 70,
	} {
		t.Run(field, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := memdisk.New(1)
				s := open(t, roomy(disk))
				l, batches := create(t, s, LogConfig{}), randomBatches(1, 100, 20_000)
				write(t, l, batches...)
				ok(t, s.Close())
				flip(t, disk, l.log.Active().Name, len(join(batches[:victim]))+at)
				disk = disk.Reboot()
				s = open(t, roomy(disk))
				l = s.Log(l.ID())

				// The mender may or may not be quicker than this reader.
				if _, err := consume(l, 1<<20); err != nil && !errors.Is(err, kerr.KafkaStorageError) {
					t.Fatal(err)
				}
				time.Sleep(5 * time.Second)
				var lost []OffsetRange
				if field == "value" { // The checksums give the others back.
					b := batches[victim]
					lost, batches[victim] = []OffsetRange{{First: b.BaseOffset(), Last: b.LastOffset()}},
						protocol.NewGap(b.BaseOffset(), b.LastOffset(), 0)
				}
				wantLog(t, l, batches)
				s = crash(t, s)
				wantLog(t, s.Log(l.ID()), batches)
				found := s.Ledger().Incidents
				if len(found) != 1 || !slices.Equal(found[0].Lost, lost) ||
					len(must(disk.ReadFile(found[0].Kept))) < 64<<10 {
					t.Errorf("the ledger has %+v, want the loss of %v", found, lost)
				}
			})
		})
	}
}

// An append reads the segment's partial block, which must not then pass for checked, in memory or in the page cache.
func TestRotInThePartialBlockIsNotServedAfterAnAppend(t *testing.T) {
	for name, then := range map[string]func(*testing.T, *Store) *Store{
		"at once":            func(_ *testing.T, s *Store) *Store { return s },
		"after a checkpoint": func(t *testing.T, s *Store) *Store { ok(t, s.writer.Checkpoint()); return s },
		"with the file cached": func(t *testing.T, s *Store) *Store {
			for _, name := range s.options.FS.(*memdisk.Disk).Files() {
				must(vfs.ReadFile(s.options.FS, name))
			}
			return s
		},
		"after a power cut": func(t *testing.T, s *Store) *Store { return crash(t, s) },
	} {
		for _, before := range []int{0, 2000} {
			t.Run(fmt.Sprint(name, ", behind ", before), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					disk := memdisk.New(1)
					s := open(t, roomy(disk))
					l := create(t, s, LogConfig{})
					victim := protocol.NewBatch(1, protocol.Record{Value: []byte("victim")})
					batches := append(randomBatches(1, before, 100), victim)
					write(t, l, batches...)
					ok(t, s.Close())
					flipText(t, disk, l.log.Active().Name, "victim")
					s = open(t, roomy(disk.Reboot()))
					batches = append(batches, randomBatches(2, 1, 100)...)
					write(t, s.Log(l.ID()), batches[before+1])
					file := must(s.options.FS.Open(l.log.Active().Name, 0))
					if file.Resident(s.writer.Dir.Floor(l.log.Active().Size()), 1) {
						t.Error("the append left the block in the page cache")
					}
					l = then(t, s).Log(l.ID())

					gap := protocol.NewGap(victim.BaseOffset(), victim.LastOffset(), 0)
					got, err := fetch(l, victim.BaseOffset(), 1<<20, true)
					if err == nil && !bytes.HasPrefix(got, gap) {
						t.Fatalf("a read gave %q", got)
					}
					time.Sleep(5 * time.Second)
					batches[before] = gap
					wantLog(t, l, batches)
				})
			})
		}
	}
}

func TestRotInThePartialBlockIsRepairedInMemoryToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		s := open(t, roomy(disk))
		l := create(t, s, LogConfig{Internal: true, Compact: true}) // which has a second copy
		var batches []protocol.Batch
		for _, text := range []string{"victim", "next"} {
			batches = append(batches, protocol.NewBatch(1, protocol.Record{Key: []byte(text), Value: []byte{1}}))
		}
		write(t, l, batches[0])
		ok(t, s.Close())
		flipText(t, disk, l.log.Active().Name, "victim")
		l = open(t, roomy(disk.Reboot())).Log(l.ID())
		write(t, l, batches[1])
		patiently(t, func() error { _, err := consume(l, 1<<20); return err })
		wantLog(t, l, batches)
	})
}

func TestASegmentThatIsWholeInMemoryIsReadWithoutItsFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		s := open(t, roomy(disk))
		l, batches := create(t, s, LogConfig{}), randomBatches(1, 2, 100)
		write(t, l, batches[0])
		s = reopen(t, s)
		l = s.Log(l.ID())
		write(t, l, batches[1])
		synctest.Wait()
		s.writer.Dir.Files.CloseIf(func(string) bool { return true })
		disk.Intercept(func(c memdisk.Call) (f memdisk.Fault) {
			if c.Kind == memdisk.Open {
				f.Err = syscall.EMFILE
			}
			return f
		})
		wantLog(t, l, batches)
	})
}

func TestMendingKeepsTransactionsAsTheyWere(t *testing.T) {
	disk := memdisk.New(1)
	s := open(t, roomy(disk))
	l := create(t, s, LogConfig{})
	data := func(producer int64, text string) protocol.Batch {
		return protocol.NewTransactionalBatch(producer, 0, 1, protocol.Record{Value: []byte(text)})
	}
	batches := []protocol.Batch{
		protocol.NewBatch(1, protocol.Record{Value: []byte("rotten")}),
		data(1, "aborted"), protocol.NewMarker(1, 0, false, 0, 1), data(1, "committed"),
		protocol.NewMarker(1, 0, true, 0, 1), data(2, "open"),
	}
	for _, b := range batches {
		ok(t, apply(s, func(c *Change) { c.Append(l, b) }))
	}
	ok(t, s.Close())
	flipText(t, disk, l.log.Active().Name, "rotten")
	flip(t, disk, l.log.Active().Name, len(join(batches[:2]))+30)
	s = open(t, roomy(disk.Reboot()))
	ok(t, s.Log(l.ID()).Scan(0, func(protocol.Batch) error { return nil }))
	for range 2 {
		if got := committedValues(t, s.Log(l.ID())); !slices.Equal(got, []string{"committed"}) {
			t.Errorf("a consumer of committed records gets %q", got)
		}
		s = crash(t, s)
	}
}

func TestTheScrubIsSilentUntilItFindsRot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		s := open(t, roomy(disk))
		l, batches := create(t, s, LogConfig{}), randomBatches(1, 400, 20_000)
		write(t, l, batches...)
		ok(t, s.Close())
		disk = disk.Reboot()
		s = open(t, roomy(disk))
		time.Sleep(30 * time.Second)
		before := disk.Stats()
		time.Sleep(time.Hour)
		file := must(disk.Open(l.log.Active().Name, 0))
		if disk.Stats() != before || s.Ledger().Incidents != nil || file.Resident(0, 1) {
			t.Fatalf("a scrub that found nothing went from %+v to %+v, or used the page cache", before, disk.Stats())
		}
		// Each run is only long enough for one step, so only a scrub that resumes gets there.
		flip(t, disk, l.log.Active().Name, len(join(batches[:350]))+70)
		for range 6 {
			s = reopen(t, s)
			time.Sleep(2 * firstScrubPause)
		}
		found, b := s.Ledger().Incidents, batches[350]
		if len(found) != 1 ||
			!slices.Equal(found[0].Lost, []OffsetRange{{First: b.BaseOffset(), Last: b.LastOffset()}}) {
			t.Errorf("the ledger has %+v", found)
		}
	})
}

func TestADeviceThatReadsNothingLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		s := open(t, roomy(disk))
		l, batches := create(t, s, LogConfig{}), randomBatches(1, 20, 20_000)
		write(t, l, batches...)
		ok(t, s.Close())
		disk = disk.Reboot()
		l = open(t, roomy(disk)).Log(l.ID())
		disk.Intercept(func(c memdisk.Call) (f memdisk.Fault) {
			if c.Kind == memdisk.Read {
				f.Err = syscall.EIO
			}
			return f
		})
		if _, err := consume(l, 1<<20); !errors.Is(err, kerr.KafkaStorageError) {
			t.Fatal(err)
		}
		time.Sleep(5 * time.Minute)
		disk.Intercept(nil)
		time.Sleep(time.Minute)
		wantLog(t, l, batches)
	})
}
