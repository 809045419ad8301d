package storage

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
)

// end applies markers, and returns once they are durable.
func end(t testing.TB, l *Log, markers ...protocol.Batch) {
	t.Helper()
	ok(t, apply(l.store, func(c *Change) {
		for _, marker := range markers {
			c.Append(l, marker)
		}
	}))
}

// writeTransactions interleaves the transactions of several producers, and leaves some open.
func writeTransactions(
	t testing.TB, l *Log, seed uint64, count int, next func(*rand.Rand) protocol.Batch,
) (written []protocol.Batch) {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 3))
	sequences := map[int64]int32{}
	for range count {
		id, b := int64(random.IntN(5)), next(random)
		switch n := random.IntN(10); {
		case id == 0:
		case n < 6:
			b = inTransaction(b, id, 0, sequences[id])
			sequences[id] += b.Count()
		case id < 4 || random.IntN(20) == 0: // the last producer's transactions span segments
			b = protocol.NewMarker(id, 0, n < 8, 0, 1000)
		}
		var change Change
		change.Append(l, b)
		if b.ProducerID() >= 0 || id == 0 {
			must(l.store.Apply(&change))
			written = append(written, b)
		}
	}
	ok(t, l.store.writer.Checkpoint())
	return written
}

func smallBatch(random *rand.Rand) protocol.Batch { return randomBatch(random, 1000, random.IntN(300)) }

func abortsFiles(disk *memdisk.Disk) []string {
	return slices.DeleteFunc(disk.Files(), func(name string) bool { return !strings.HasSuffix(name, abortsSuffix) })
}

func TestAMarkerCountsOnlyOnceDurable(t *testing.T) {
	disk := memdisk.New(1)
	s := open(t, roomy(disk))
	l := create(t, s, LogConfig{})
	written := []protocol.Batch{keyed("a", "1"), inTransaction(keyed("b", "1"), 1, 0, 0), keyed("c", "1")}
	write(t, l, written...)
	stall := make(chan struct{})
	disk.Intercept(func(memdisk.Call) memdisk.Fault { return memdisk.Fault{Stall: stall} })
	var change Change
	marker := commitMarker(1, 0)
	change.Append(l, marker)
	seq := must(s.Apply(&change))
	err := checkIsolation(l, written)
	close(stall)
	ok(t, errors.Join(err, s.Wait(t.Context(), seq)))
	ok(t, checkIsolation(l, append(written, marker)))
}

func TestEpochsAndSequencesAroundMarkers(t *testing.T) {
	s := open(t, roomy(memdisk.New(1)))
	l := create(t, s, LogConfig{})
	data := func(epoch int16, sequence int32) protocol.Batch {
		return inTransaction(keyed("k", "v"), 1, epoch, sequence)
	}
	for i, step := range []struct {
		batch protocol.Batch
		err   error
		want  Producer // its epoch, last sequence and transaction's start afterwards
	}{
		{data(0, 0), nil, Producer{}},
		{fromProducer(keyed("k", "v"), 1, 0, 1), kerr.InvalidTxnState, Producer{}},
		{commitMarker(1, 0), nil, Producer{TransactionStart: -1}},
		{data(0, 0), nil, Producer{TransactionStart: -1}}, // a late retry opens nothing
		{data(0, 1), nil, Producer{LastSequence: 1, TransactionStart: 2}},
		{abortMarker(1, 1), nil, Producer{Epoch: 1, LastSequence: -1, TransactionStart: -1}},
		{data(0, 1), kerr.InvalidProducerEpoch, Producer{Epoch: 1, LastSequence: -1, TransactionStart: -1}},
		{data(1, 2), kerr.OutOfOrderSequenceNumber, Producer{Epoch: 1, LastSequence: -1, TransactionStart: -1}},
		{data(1, 0), nil, Producer{Epoch: 1, TransactionStart: 4}},
		{abortMarker(1, 0), nil, Producer{Epoch: 1, TransactionStart: -1}},
		{
			protocol.NewTransactionalBatch(1, 2, 1000, protocol.Record{}), nil,
			Producer{Epoch: 2, LastSequence: -1, TransactionStart: 6},
		},
	} {
		var err error
		if step.batch.BaseSequence() < 0 {
			end(t, l, step.batch)
		} else {
			_, err = l.Append(step.batch, 1000)
		}
		s = reopen(t, s)
		l = s.Log(l.ID())
		p := l.Producers()[0]
		got := (Producer{Epoch: p.Epoch, LastSequence: p.LastSequence, TransactionStart: p.TransactionStart})
		if !errors.Is(err, step.err) || got != step.want {
			t.Errorf("step %d: %+v and error %v, want %+v and %v", i, got, err, step.want, step.err)
		}
	}
}

func TestAnOpenTransactionKeepsItsProducerAndItsRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memdisk.New(1)
		options := eager(disk)
		options.ProducerExpiry, options.ProducerExpiryInterval = time.Minute, time.Second
		l := create(t, open(t, options),
			LogConfig{SegmentBytes: 100, Delete: true, RetentionBytes: 0, RetentionMillis: 1000})
		write(t, l, keyed("a", "1"), inTransaction(keyed("b", "1"), 1, 0, 0), keyed("c", "1"))
		time.Sleep(2 * time.Minute)
		wantListing(t, l, "1:b=1 2:c=1")
		if len(l.Producers()) != 1 {
			t.Error("the producer expired")
		}
		end(t, l, abortMarker(1, 0))
		time.Sleep(2 * time.Minute)
		wantListing(t, l, "")
		if producers, files := l.Producers(), abortsFiles(disk); len(producers) > 0 || len(files) > 0 {
			t.Errorf("left with %v and %v", producers, files)
		}
	})
}

func TestAbortsGrowNeitherMemoryNorCheckpoints(t *testing.T) {
	disk := memdisk.New(1)
	s := open(t, roomy(disk))
	l := create(t, s, LogConfig{})
	written := writeTransactions(t, l, 1, 8000, smallBatch)
	var warnings strings.Builder
	s.options.Logger = slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	l = crash(t, s).Log(l.ID())
	if err := checkIsolation(l, written); err != nil || warnings.Len() > 0 {
		t.Fatal(err, warnings.String())
	}
	state, stored := len(l.log.AppendState(nil)), len(must(disk.ReadFile(l.log.Active().AbortsName())))
	if state > 2000 || stored < 30_000 {
		t.Errorf("the checkpoint has %d bytes of the log, and the side file %d", state, stored)
	}
}

func TestADamagedIndexOfAbortsIsRebuilt(t *testing.T) {
	for name, damage := range sideFileDamage {
		t.Run(name, func(t *testing.T) {
			disk := memdisk.New(1)
			s := open(t, roomy(disk))
			l := create(t, s, LogConfig{SegmentBytes: 40_000})
			written := writeTransactions(t, l, 2, 2000, smallBatch)
			// The first transactions that are left have lost their start.
			ok(t, apply(s, func(c *Change) { c.Trim(l, l.log.Segments[2].Base+20) }))
			ok(t, s.Close())
			files := abortsFiles(disk)
			last := files[len(files)-1]
			before := must(disk.ReadFile(last))
			for _, name := range files {
				damage(t, disk, name)
			}
			l = open(t, roomy(disk)).Log(l.ID())
			ok(t, checkIsolation(l, written))
			if len(files) < 4 || !slices.Equal(must(disk.ReadFile(last)), before) {
				t.Errorf("the last of %d files is not as it was", len(files))
			}
		})
	}
}

func TestAbortsThatCannotBeRebuiltAreAnErrorAndNotAGap(t *testing.T) {
	disk := memdisk.New(1)
	s := open(t, roomy(disk))
	l := create(t, s, LogConfig{SegmentBytes: 100})
	write(t, l, inTransaction(keyed("a", "aborted"), 1, 0, 0))
	end(t, l, abortMarker(1, 0))
	write(t, l, keyed("b", "1"))
	ok(t, s.Close())
	ok(t, disk.Remove(l.log.Segments[1].AbortsName()))
	flip(t, disk, l.log.Segments[1].Name, 70)
	got, err := consumeCommitted(open(t, roomy(disk)).Log(l.ID()), 0, 1000)
	if !errors.Is(err, kerr.KafkaStorageError) || len(got) > 0 {
		t.Errorf("got %d batches and %v", len(got), err)
	}
}

func TestTheWidestTransactionEndsInOneCommitOnAFullDisk(t *testing.T) {
	disk := memdisk.New(1)
	s := open(t, Options{FS: disk, JournalBytes: int64(sized(8, 128)) << 20, TailBytes: int64(sized(6, 48)) << 20})
	state, ids := create(t, s, LogConfig{Internal: true}), make([]LogID, s.MaxMarkers())
	ok(t, apply(s, func(c *Change) {
		for i := range ids {
			ids[i] = LogID(s.NewID())
			c.Create(ids[i], LogConfig{})
		}
	}))
	for _, id := range ids[:len(ids)/2] { // the others have no file yet
		must(s.Log(id).Append(inTransaction(keyed("k", "v"), 1, 0, 0), 1000))
	}
	s = reopen(t, s)
	state = s.Log(state.ID())
	state.Configure(LogConfig{Internal: true})
	ok(t, s.writer.Dir.Reserve.Hold())
	total, free, err := disk.Space()
	ok(t, err)
	disk.SetCapacity(total - free)

	var change Change
	change.SkipDeleted()
	change.Append(state, protocol.NewBatch(1000, protocol.Record{Value: make([]byte, 300*len(ids))}))
	for _, id := range ids {
		change.Append(s.Log(id), commitMarker(1, 0))
	}
	ok(t, apply(s, func(c *Change) { c.Delete(s.Log(ids[0])) }))
	before := s.Status().Commits
	ok(t, s.Wait(t.Context(), must(s.Apply(&change))))
	if commits := s.Status().Commits - before; commits != 1 {
		t.Errorf("%d markers took %d commits", len(ids), commits)
	}
	s = crash(t, s)
	ok(t, s.Err())
	for _, id := range ids[1:] {
		if b := s.Log(id).Bounds(); b.Stable != b.End || b.End == 0 {
			t.Fatalf("log %x has the bounds %+v", id, b)
		}
	}
}

func TestReadCommittedAllocatesNothingWithoutAborts(t *testing.T) {
	l := create(t, open(t, roomy(memdisk.New(1))), LogConfig{})
	write(t, l, randomBatches(1, 3, 100)...)
	allocations := testing.AllocsPerRun(100, func() { must(l.ReadCommitted(0, 1<<20, true)).Records.Release() })
	if allocations != 0 {
		t.Errorf("%v allocations for each read", allocations)
	}
}
