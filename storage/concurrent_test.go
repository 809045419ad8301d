package storage

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/writer"
)

// withWriterLocked fails the test if work does not end while the writer's lock is held.
func withWriterLocked(t *testing.T, s *Store, work func()) {
	t.Helper()
	done := make(chan struct{})
	s.writer.Inspect(func(writer.Internals) {
		go func() {
			defer close(done)
			work()
		}()
		select {
		case <-done:
		case <-time.After(time.Minute):
			t.Error("a fetch waits for the writer's lock")
		}
	})
	<-done
}

func TestAFetchDoesNotWaitForTheWritersLock(t *testing.T) {
	for name, fromFile := range map[string]bool{"from the tail": false, "from a file": true} {
		t.Run(name, func(t *testing.T) {
			s := open(t, roomy(memdisk.New(1)))
			l, batches := create(t, s, LogConfig{}), randomBatches(1, 40, 1000)
			batches = append(batches, inTransaction(keyed("a", "1"), 1, 0, 0), protocol.NewMarker(1, 0, false, 0, 1000))
			write(t, l, batches[:len(batches)-1]...)
			end(t, l, batches[len(batches)-1])
			if fromFile {
				ok(t, sealDurably(l))
				s = reopen(t, s)
			}
			withWriterLocked(t, s, func() {
				l := s.Log(l.ID())
				if got, err := consume(l, 5000); err != nil || !bytes.Equal(got, join(batches)) {
					t.Errorf("got %d of %d bytes, %v", len(got), len(join(batches)), err)
				}
				read, err := l.ReadCommitted(0, 1<<20, true)
				defer read.Records.Release()
				if err != nil || read.Records.Len() != len(join(batches)) || len(read.Aborted) != 1 {
					t.Errorf("got %d committed bytes with the aborts %v, %v", read.Records.Len(), read.Aborted, err)
				}
			})
			if hits, misses := s.reader.CacheCounts(); (hits+misses > 0) != fromFile {
				t.Errorf("files were read %d times", hits+misses)
			}
		})
	}

	t.Run("with a watcher", func(t *testing.T) {
		s := open(t, roomy(memdisk.New(1)))
		l, watcher, batch := create(t, s, LogConfig{Async: true}), s.NewWatcher(), sizedBatch(100)
		must(l.Append(batch, 1000)) // Watching an async log asks the writer for this batch's commit.
		withWriterLocked(t, s, func() { watcher.Watch(l, 0) })
		<-watcher.Woken()
		withWriterLocked(t, s, func() {
			watcher.Reset()
			watcher.Watch(l, 0)
			<-watcher.Woken()
			watcher.Reset()
			if got, err := fetch(l, 0, 1<<20, true); err != nil || !bytes.Equal(got, batch) {
				t.Errorf("got %d of %d bytes, %v", len(got), len(batch), err)
			}
		})
	})
}

// script is the record that a log is to have at each offset.
type script struct {
	records []protocol.Record
	// next is, for each offset, the next one with the same key, or len(records).
	next []int64
}

func newScript(random *rand.Rand, count int) script {
	sc, last := script{next: make([]int64, count)}, map[int]int{}
	for offset := range count {
		key, size := random.IntN(20), 1+random.IntN(300)
		if random.IntN(10) == 0 {
			size = 3000 // This bypasses the journal.
		}
		value := bytes.Repeat(fmt.Appendf(nil, "%4d", offset), size)
		sc.records = append(sc.records, protocol.Record{Key: []byte(strconv.Itoa(key)), Value: value})
		if before, found := last[key]; found {
			sc.next[before] = int64(offset)
		}
		last[key], sc.next[offset] = offset, int64(count)
	}
	return sc
}

// check fetches once, and returns the offset after what it got. Only compaction or retention may explain a gap.
func (sc script) check(l *Log, compacts bool, offset int64, maxBytes int) (next int64, err error) {
	data, err := fetch(l, offset, maxBytes, true)
	bounds := l.Bounds()
	if errors.Is(err, kerr.OffsetOutOfRange) && offset < bounds.Start {
		return bounds.Start, nil
	} else if err != nil {
		return 0, err
	}
	for _, b := range split(data) {
		at := b.BaseOffset()
		if !b.ChecksumOK() || at < offset || at >= bounds.End {
			return 0, fmt.Errorf("got a bad batch at %d for offset %d in %+v", at, offset, bounds)
		}
		for ; offset < at; offset++ {
			if !compacts || sc.next[offset] >= bounds.End {
				return 0, fmt.Errorf("offset %d is missing in %+v", offset, bounds)
			}
		}
		same := false
		err := b.Records(func(r protocol.Record) bool {
			same = bytes.Equal(r.Key, sc.records[at].Key) && bytes.Equal(r.Value, sc.records[at].Value)
			return same
		})
		if err != nil || !same {
			return 0, errors.Join(fmt.Errorf("offset %d has another record than was written", at), err)
		}
		offset++
	}
	return offset, nil
}

func TestReadersBesideAppendsRollsRetentionAndCompaction(t *testing.T) {
	const segmentBytes, records = 24 << 10, 400
	for seed := range uint64(sized(2, 100)) {
		synctest.Test(t, func(t *testing.T) {
			s := open(t, tiny(memdisk.New(seed)))
			s.Tune(Tuning{RetentionInterval: time.Second, CleanerInterval: time.Second})
			var group sync.WaitGroup
			var logs []*Log
			for i, config := range []LogConfig{
				{Compact: true},
				{Delete: true, RetentionBytes: 3 * segmentBytes, RetentionMillis: -1},
				{Compact: true, Delete: true, RetentionBytes: 2 * segmentBytes, RetentionMillis: -1},
			} {
				config.SegmentBytes = segmentBytes
				l, random := create(t, s, config), rand.New(rand.NewPCG(seed, uint64(i)))
				sc := newScript(random, records)
				logs = append(logs, l)
				// All wake at each simulated second, as the cleaner does, and so run beside it.
				group.Go(func() {
					for _, r := range sc.records {
						s.Commit(must(l.Append(protocol.NewBatch(1000, r), 1000)).Seq, nil)
						if random.IntN(20) == 0 {
							time.Sleep(time.Second)
						}
					}
				})
				for reader := range uint64(3) {
					random := rand.New(rand.NewPCG(seed, 10*uint64(i+1)+reader))
					group.Go(func() {
						if err := sc.follow(l, config.Compact, random, reader > 0); err != nil {
							t.Errorf("seed %d, log %d: %v", seed, i, err)
						}
					})
				}
			}
			group.Wait()
			if sealed := segmentsOf(logs[0])[0]; sealed.Generation == 0 || logs[1].Bounds().Start == 0 {
				t.Errorf("seed %d: compaction or retention has not run", seed)
			}
			wantNoLeaks(t, s, logs)
		})
	}
}

// follow reads to the script's end. With rewinds, it also goes back to older offsets until that end is written.
func (sc script) follow(l *Log, compacts bool, random *rand.Rand, rewinds bool) (err error) {
	watcher, last := l.store.NewWatcher(), int64(len(sc.records))
	defer watcher.Reset()
	for offset := int64(0); offset < last && err == nil; watcher.Reset() {
		watcher.Watch(l, offset)
		<-watcher.Woken()
		if rewinds && l.Bounds().End < last && random.IntN(5) == 0 {
			offset = random.Int64N(offset + 1)
			time.Sleep(time.Duration(random.IntN(2)) * time.Second)
		}
		offset, err = sc.check(l, compacts, offset, random.IntN(30_000))
	}
	return err
}

// wantNoLeaks deletes a store's logs. A segment that anyone still retains would keep its file.
func wantNoLeaks(t *testing.T, s *Store, logs []*Log) {
	t.Helper()
	if _, watchers := s.Readers(); watchers > 0 {
		t.Errorf("%d watchers are left", watchers)
	}
	for _, l := range logs {
		ok(t, apply(s, func(c *Change) { c.Delete(l) }))
	}
	ok(t, s.Close())
	if files := segmentFiles(s.options.FS.(*memdisk.Disk)); files > 0 {
		t.Errorf("%d segment files are left", files)
	}
}
