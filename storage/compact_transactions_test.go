package storage

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
)

// wantOutline compares a log's batches with words: "k=v", "commit", "abort" or "empty".
func wantOutline(t *testing.T, l *Log, want string) {
	t.Helper()
	var words []string
	ok(t, l.Scan(0, func(b protocol.Batch) error {
		word := "empty"
		err := b.Records(func(r protocol.Record) bool {
			word = fmt.Sprintf("%s=%s", r.Key, r.Value)
			return true
		})
		if commit, _, isMarker := b.Marker(); isMarker {
			word = map[bool]string{true: "commit", false: "abort"}[commit]
		}
		words = append(words, word)
		return err
	}))
	if got := strings.Join(words, " "); got != want {
		t.Fatalf("the log holds %q, want %q", got, want)
	}
}

func TestCompactionDropsAbortedRecordsAndThenSpentMarkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := create(t, open(t, eager(memdisk.New(1))),
			LogConfig{Compact: true, SegmentBytes: 100, DeleteRetentionMillis: 60_000})
		data := func(key, value string, sequence int32) protocol.Batch {
			return inTransaction(keyed(key, value), 1, 0, sequence)
		}
		end(t, l, data("a", "1", 0), commitMarker(1, 0))
		end(t, l, data("b", "1", 1), commitMarker(1, 0))
		end(t, l, data("a", "aborted", 2), abortMarker(1, 0))
		write(t, l, keyed("b", "2"), data("a", "open", 3), keyed("b", "3"), keyed("z", "1"))
		time.Sleep(50 * time.Second)
		wantOutline(t, l, "a=1 commit commit abort b=2 a=open b=3 z=1")
		time.Sleep(20 * time.Second)
		wantOutline(t, l, "a=1 commit b=2 a=open b=3 z=1")

		// The producer's last batch stays for its sequence, and keeps its marker.
		end(t, l, abortMarker(1, 0))
		write(t, l, keyed("y", "1"), keyed("x", "1"))
		time.Sleep(5 * time.Minute)
		wantOutline(t, l, "a=1 commit empty b=3 z=1 abort y=1 x=1")
	})
}

func valuesOf(batches []protocol.Batch) map[string]string {
	values := map[string]string{}
	for _, b := range batches {
		must(0, b.Records(func(r protocol.Record) bool {
			values[string(r.Key)] = string(r.Value)
			if r.Value == nil {
				delete(values, string(r.Key))
			}
			return true
		}))
	}
	return values
}

func keyedBatch(random *rand.Rand) protocol.Batch {
	records := make([]protocol.Record, 1+random.IntN(3))
	for i := range records {
		records[i].Key = []byte(strconv.Itoa(random.IntN(150)))
		if random.IntN(10) > 0 {
			records[i].Value = fmt.Appendf(nil, "%080d", random.Int())
		}
	}
	return protocol.NewBatch(1000, records...)
}

func checkCommittedValues(l *Log, written []protocol.Batch) error {
	want, stable := committedOf(written)
	got, err := consumeCommitted(l, 0, 3000)
	if err == nil && (!maps.Equal(valuesOf(got), valuesOf(want)) || l.Bounds().Stable != stable) {
		err = fmt.Errorf("%d keys below %d differ from the %d committed below %d",
			len(valuesOf(got)), l.Bounds().Stable, len(valuesOf(want)), stable)
	}
	return err
}

func TestPowerCutAtEveryWriteOfCompactionKeepsTransactionsApart(t *testing.T) {
	t.Parallel()
	config := LogConfig{Compact: true, SegmentBytes: 20_000}
	for seed := range uint64(sized(1, 20)) {
		base := memdisk.New(seed)
		s := open(t, tiny(base))
		id := create(t, s, config).ID()
		written := writeTransactions(t, s.Log(id), seed, 600, keyedBatch)
		ok(t, s.Close())
		for step, finished := 1, false; !finished; step++ {
			disk := base.Reboot()
			s := must(Open(tiny(disk)))
			s.Log(id).Configure(config)
			disk.CutPowerAt(step)
			finished = compactFully(s.Log(id), 120) == nil && powered(disk)
			disk = disk.Reboot()
			_ = s.Close()

			s = must(Open(tiny(disk)))
			l := s.Log(id)
			if step%2 == 0 { // so that they are rebuilt from a log that is partly compacted
				for _, name := range abortsFiles(disk) {
					ok(t, vfs.RemoveIfPresent(disk, name)) // the store may be removing an obsolete one
				}
			}
			l.Configure(config)
			err := errors.Join(checkCommittedValues(l, written), compactFully(l, 1000),
				checkCommittedValues(l, written))
			// Compaction must stop at the segment with the first open transaction.
			held := locked(l, func(l *writer.Log) int64 { return segment.TotalSize(l.SegmentsFrom(l.Visible.Stable)) })
			if left, had := l.Size()-held, int64(len(join(written)))-held; left > had*3/4 {
				err = errors.Join(err, fmt.Errorf("%d of %d bytes are left", left, had))
			}
			if err = errors.Join(err, s.Close()); err != nil {
				t.Fatalf("seed %d, cut at step %d: %v", seed, step, err)
			}
		}
	}
}

func TestReadersDuringCompactionSeeNothingAborted(t *testing.T) {
	s := open(t, roomy(memdisk.New(1)))
	l := create(t, s, LogConfig{Compact: true, SegmentBytes: 10_000})
	written := writeTransactions(t, l, 1, 3000, keyedBatch)
	visible, _ := committedOf(written)
	committed := map[int64]bool{}
	for _, b := range visible {
		committed[b.BaseOffset()] = true
	}
	compacted := make(chan error, 1)
	go func() { compacted <- compactFully(l, 140) }()
	for len(compacted) == 0 {
		got, err := consumeCommitted(l, 0, 2000)
		for _, b := range got {
			if b.Count() > 0 && !committed[b.BaseOffset()] {
				err = fmt.Errorf("the batch at %d was shown", b.BaseOffset())
			}
		}
		if err != nil {
			t.Error(err)
			break
		}
	}
	ok(t, errors.Join(<-compacted, checkCommittedValues(l, written)))
}

// This is the load of offsets that are committed in transactions.
func TestAnInternalLogStaysShortUnderTransactions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, Options{FS: memdisk.New(1), JournalBytes: 8 << 20, TailBytes: 4 << 20})
		l := create(t, s, LogConfig{
			Compact: true, Internal: true, MinDirtyRatio: 0.5, DeleteRetentionMillis: 86_400_000,
			SegmentBytes: int64(sized(256<<10, 100<<20)),
		})
		const producers = 100
		var largest int64
		for round := range sized(20_000, 2_000_000) / producers {
			var batches []protocol.Batch
			for id := range int64(producers) {
				record := protocol.Record{Key: fmt.Appendf(nil, "group-topic-%d", id), Value: make([]byte, 24)}
				batches = append(batches, protocol.NewTransactionalBatch(id, int16(round), 1000, record),
					protocol.NewMarker(id, int16(round+1), round%4 > 0, 0, 1000))
			}
			end(t, l, batches...)
			time.Sleep(200 * time.Millisecond)
			largest = max(largest, l.Size())
		}
		values := valuesOf(must(consumeCommitted(l, 0, 1<<20)))
		if largest > 3*l.log.MaxSegmentBytes() || len(values) != producers {
			t.Errorf("the log grew to %d bytes, and has %d keys", largest, len(values))
		}
	})
}
