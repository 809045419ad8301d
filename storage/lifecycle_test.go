package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/segment"
)

func keyed(key, value string) protocol.Batch {
	r := protocol.Record{Key: []byte(key)}
	if value != "" {
		r.Value = []byte(value)
	}
	return protocol.NewBatch(time.Now().UnixMilli(), r)
}

// listing is a log as "offset:key=value" words.
func listing(l *Log) string {
	var words []string
	for _, b := range split(must(consume(l, 1<<20))) {
		must(0, b.Records(func(r protocol.Record) bool {
			words = append(words, fmt.Sprintf("%d:%s=%s", r.Offset, r.Key, r.Value))
			return true
		}))
	}
	return strings.Join(words, " ")
}

func wantListing(t *testing.T, l *Log, want string) {
	t.Helper()
	synctest.Wait()
	if got := listing(l); got != want {
		t.Fatalf("the log holds %q, want %q", got, want)
	}
}

func eager(disk vfs.FS) Options {
	options := roomy(disk)
	options.RetentionInterval, options.CleanerInterval = time.Second, time.Second
	return options
}

func segmentFiles(disk *memdisk.Disk) int {
	return len(slices.DeleteFunc(disk.Files(), func(name string) bool {
		return !strings.HasSuffix(name, segment.DataSuffix)
	}))
}

func TestRetentionByTimeReachesTheActiveSegment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		s := open(t, eager(disk))
		l := create(t, s, LogConfig{SegmentMillis: 10_000, Delete: true, RetentionBytes: -1, RetentionMillis: 60_000})
		write(t, l, keyed("a", "1"))
		time.Sleep(30 * time.Second)
		write(t, l, keyed("b", "2"))
		time.Sleep(29 * time.Second)
		wantListing(t, l, "0:a=1 1:b=2")
		time.Sleep(5 * time.Second)
		wantListing(t, l, "1:b=2")
		time.Sleep(time.Minute)
		wantListing(t, l, "")
		if files := segmentFiles(disk); files != 0 {
			t.Errorf("%d segment files are left", files)
		}
		l = crash(t, s).Log(l.ID())
		write(t, l, keyed("c", "3"))
		wantListing(t, l, "2:c=3")
	})
}

func TestRetentionBySizeKeepsAtLeastTheBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, eager(memdisk.New(1)))
		bounded := LogConfig{SegmentBytes: 100_000, Delete: true, RetentionBytes: 300_000, RetentionMillis: -1}
		unbounded := bounded
		unbounded.Delete = false
		l, kept := create(t, s, bounded), create(t, s, unbounded)
		write(t, l, randomBatches(1, 200, 10_000)...)
		write(t, kept, randomBatches(1, 200, 10_000)...)
		time.Sleep(2 * time.Second)
		if size := l.Size(); size < 300_000 || size >= 400_000 || kept.Bounds().Start != 0 {
			t.Errorf("%d bytes are left, and the log without deletion starts at %d", size, kept.Bounds().Start)
		}
	})
}

var compacted = LogConfig{Compact: true, SegmentMillis: 1, DeleteRetentionMillis: 60_000}

func TestCompactionKeepsTheLastValueAndThenDropsTombstones(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, eager(memdisk.New(1)))
		l := create(t, s, compacted)
		write(t, l, keyed("a", "1"), keyed("b", "1"), keyed("c", "1"), keyed("a", "2"), keyed("b", ""))
		inProgress := must(l.Read(0, 1, true))
		time.Sleep(time.Second)
		write(t, l, keyed("c", "2"))
		time.Sleep(10 * time.Second)
		wantListing(t, l, "2:c=1 3:a=2 4:b= 5:c=2")

		first := make(protocol.Batch, inProgress.Records.Len())
		if err := inProgress.Records.ReadAt(first, 0); err != nil || !first.ChecksumOK() || first.BaseOffset() != 0 {
			t.Errorf("a read in progress failed: %v", err)
		}
		inProgress.Records.Release()

		s = crash(t, s)
		l = s.Log(l.ID())
		l.Configure(compacted)
		time.Sleep(time.Minute)
		wantListing(t, l, "2:c=1 3:a=2 5:c=2")
	})
}

func TestCompactionObeysItsLags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, eager(memdisk.New(1)))
		patient := compacted
		patient.MinCompactionLagMillis = 30_000
		slow := create(t, s, patient)
		prompt := create(t, s, LogConfig{Compact: true, MinDirtyRatio: 1, MaxCompactionLagMillis: 30_000})
		for _, l := range []*Log{slow, prompt} {
			write(t, l, keyed("a", "1"), keyed("a", "2"))
		}
		time.Sleep(time.Second)
		write(t, slow, keyed("z", "1"))
		time.Sleep(25 * time.Second)
		wantListing(t, slow, "0:a=1 1:a=2 2:z=1")
		wantListing(t, prompt, "0:a=1 1:a=2")
		time.Sleep(10 * time.Second)
		wantListing(t, slow, "1:a=2 2:z=1")
		wantListing(t, prompt, "1:a=2")
	})
}

func TestCompactionKeepsAProducersLastBatchEvenIfEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := create(t, open(t, eager(memdisk.New(1))), compacted)
		write(t, l, fromProducer(keyed("a", "1"), 9, 0, 0), fromProducer(keyed("a", "2"), 9, 0, 1), keyed("a", "3"))
		time.Sleep(time.Second)
		write(t, l, keyed("z", "1"))
		time.Sleep(5 * time.Second)
		wantListing(t, l, "2:a=3 3:z=1")
		first := split(must(consume(l, 1<<20)))[0]
		if first.Count() != 0 || first.ProducerID() != 9 || first.BaseSequence() != 1 {
			t.Errorf("the first batch has %d records, producer %d and sequence %d",
				first.Count(), first.ProducerID(), first.BaseSequence())
		}
	})
}

// compactFully seals the active segment, and runs rounds until none is due.
func compactFully(l *Log, keys int) error {
	s, err := l.store, seal(l)
	for ran := true; ran && err == nil; {
		if err = errors.Join(s.writer.Checkpoint(), s.cleaner.RemoveObsolete()); err == nil {
			ran, err = s.cleaner.CompactOnce(context.Background(), l.log, keys)
		}
	}
	return err
}

// latestValues reads a log into a map, and counts its records.
func latestValues(l *Log) (values map[string]string, count int, err error) {
	values = map[string]string{}
	err = l.Scan(0, func(b protocol.Batch) error {
		return b.Records(func(r protocol.Record) bool {
			values[string(r.Key)], count = string(r.Value), count+1
			if r.Value == nil {
				delete(values, string(r.Key))
			}
			return true
		})
	})
	return values, count, err
}

func writeKeys(l *Log, random *rand.Rand, keys, batches int, acked map[string]string) error {
	for range batches {
		records := make([]protocol.Record, 1+random.IntN(20))
		for i := range records {
			records[i].Key = []byte(strconv.Itoa(random.IntN(keys)))
			if random.IntN(10) > 0 {
				records[i].Value = fmt.Appendf(nil, "%0300d", random.Int())
			}
		}
		if err := apply(l.store, func(c *Change) { c.Append(l, protocol.NewBatch(1000, records...)) }); err != nil {
			return err
		}
		for _, r := range records {
			acked[string(r.Key)] = string(r.Value)
			if r.Value == nil {
				delete(acked, string(r.Key))
			}
		}
	}
	return nil
}

var compactedOften = LogConfig{Compact: true, SegmentBytes: 80_000}

func TestCompactionFinishesWithMoreKeysThanItsMemoryHolds(t *testing.T) {
	onEveryDisk(t, func(t *testing.T, disk vfs.FS) {
		s := open(t, roomy(disk))
		l, want := create(t, s, compactedOften), map[string]string{}
		ok(t, writeKeys(l, rand.New(rand.NewPCG(1, 2)), 400, 200, want))
		ok(t, compactFully(l, 90))
		got, count, err := latestValues(reopen(t, s).Log(l.ID()))
		if err != nil || !maps.Equal(got, want) || count != len(want) {
			t.Errorf("%d records hold %d keys, want %d (%v)", count, len(got), len(want), err)
		}
	})
}

func TestPowerCutAtEveryWriteOfCompactionLosesNoKey(t *testing.T) {
	t.Parallel()
	base, want := memdisk.New(1), map[string]string{}
	s := open(t, tiny(base))
	id := create(t, s, compactedOften).ID()
	ok(t, writeKeys(s.Log(id), rand.New(rand.NewPCG(1, 2)), 300, sized(50, 200), want))
	ok(t, s.Close())
	for step := 1; ; step++ {
		disk := base.Reboot()
		s := must(Open(tiny(disk)))
		s.Log(id).Configure(compactedOften)
		disk.CutPowerAt(step)
		finished := compactFully(s.Log(id), 200) == nil && powered(disk)
		disk = disk.Reboot()
		_ = s.Close()

		s = must(Open(tiny(disk)))
		s.Log(id).Configure(compactedOften)
		afterCut, _, err := latestValues(s.Log(id))
		ok(t, errors.Join(err, compactFully(s.Log(id), 1000)))
		got, count, err := latestValues(s.Log(id))
		ok(t, errors.Join(err, s.Close()))
		if !maps.Equal(afterCut, want) || !maps.Equal(got, want) || count != len(want) {
			t.Fatalf("cut at step %d: %d keys, then %d in %d records, want %d",
				step, len(afterCut), len(got), count, len(want))
		}
		if files, segments := segmentFiles(disk), len(s.Log(id).log.Segments); files != segments-1 {
			t.Fatalf("cut at step %d: %d files for %d sealed segments", step, files, segments-1)
		}
		if finished {
			t.Logf("%d power cuts", step)
			return
		}
	}
}

// This is the load of offset commits: few keys, rewritten for ever.
func TestAnInternalLogStaysShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, Options{FS: memdisk.New(1), JournalBytes: 8 << 20, TailBytes: 4 << 20})
		l := create(t, s, LogConfig{
			Compact: true, Internal: true, MinDirtyRatio: 0.5, SegmentBytes: int64(sized(256<<10, 100<<20)),
		})
		records := make([]protocol.Record, 500)
		for i := range records {
			records[i] = protocol.Record{Key: fmt.Appendf(nil, "group-topic-%d", i), Value: make([]byte, 24)}
		}
		var largest int64
		for range sized(100_000, 10_000_000) / len(records) {
			write(t, l, protocol.NewBatch(1000, records...))
			time.Sleep(100 * time.Millisecond)
			largest = max(largest, l.Size())
		}
		if largest > 3*l.log.MaxSegmentBytes() {
			t.Errorf("the log grew to %d bytes", largest)
		}
	})
}

// A start offset that rose would send a slow consumer to its reset policy.
func TestASegmentThatCompactionEmptiedDoesNotMoveTheStart(t *testing.T) {
	withDeletion := LogConfig{Compact: true, SegmentBytes: 1, Delete: true, RetentionBytes: -1, RetentionMillis: 60_000}
	for _, config := range []LogConfig{{Compact: true, SegmentBytes: 1}, withDeletion} {
		synctest.Test(t, func(t *testing.T) {
			l := create(t, open(t, eager(memdisk.New(1))), config)
			write(t, l, keyed("a", "1"), keyed("a", "2"), keyed("z", "1"))
			time.Sleep(10 * time.Second)
			wantListing(t, l, "1:a=2 2:z=1")
			if start := l.Bounds().Start; start != 0 {
				t.Errorf("the log starts at %d", start)
			}
			time.Sleep(time.Minute)
			if config.Delete {
				wantListing(t, l, "")
			}
		})
	}
}
