package storage

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/internal/testkit/vfstest"
	"skerry/protocol"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"skerry/storage/internal/writertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sized picks a test's size: reduced, or full under `make soak`.
func sized(reduced, full int) int {
	if os.Getenv("SKERRY_SOAK") == "1" {
		return full
	}
	return reduced
}

// tiny makes every limit small enough for a short test to meet it. Runs start at 8 KiB.
func tiny(disk vfs.FS) Options {
	return Options{FS: disk, JournalBytes: 256 << 10, TailBytes: 256 << 10, OpenFiles: 4}
}

func roomy(disk vfs.FS) Options {
	return Options{FS: disk, JournalBytes: 8 << 20, TailBytes: 4 << 20}
}

// onEveryDisk runs a test on the test disk and on both real back ends.
func onEveryDisk(t *testing.T, test func(*testing.T, vfs.FS)) {
	t.Run("memdisk", func(t *testing.T) { test(t, memdisk.New(1)) })
	for _, backend := range vfstest.Backends {
		t.Run(backend, func(t *testing.T) { test(t, vfstest.OpenDisk(t, t.TempDir(), backend)) })
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns a store that is closed at the end of the test, unless that has been done.
func open(t testing.TB, options Options) *Store {
	t.Helper()
	s, err := Open(options)
	ok(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func reopen(t testing.TB, s *Store) *Store {
	t.Helper()
	ok(t, s.Close())
	return open(t, s.options)
}

// crash cuts the power under a store on the test disk, and opens what is left.
func crash(t testing.TB, s *Store) *Store {
	t.Helper()
	options := s.options
	options.FS = options.FS.(*memdisk.Disk).Reboot()
	_ = s.Close()
	return open(t, options)
}

func apply(s *Store, fill func(*Change)) error {
	var change Change
	fill(&change)
	seq, err := s.Apply(&change)
	if err != nil {
		return err
	}
	return s.Wait(context.Background(), seq)
}

func create(t testing.TB, s *Store, config LogConfig) *Log {
	t.Helper()
	id := LogID(s.NewID())
	ok(t, apply(s, func(c *Change) { c.Create(id, config) }))
	return s.Log(id)
}

// write appends batches, and returns once they are durable.
func write(t testing.TB, l *Log, batches ...protocol.Batch) {
	t.Helper()
	var last Appended
	for _, b := range batches {
		var err error
		last, err = l.Append(b, l.store.Clock().Now())
		ok(t, err)
	}
	ok(t, l.store.Wait(t.Context(), last.Seq))
}

func randomBatch(random *rand.Rand, timestamp int64, valueBytes int) protocol.Batch {
	records := make([]protocol.Record, 1+random.IntN(3))
	for i := range records {
		value := make([]byte, valueBytes/len(records)+8)
		for at := 0; at+8 <= len(value); at += 8 {
			binary.LittleEndian.PutUint64(value[at:], random.Uint64())
		}
		records[i].Value = value
	}
	return protocol.NewBatch(timestamp, records...)
}

func randomBatches(seed uint64, count, maxValueBytes int) (batches []protocol.Batch) {
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range count {
		batches = append(batches, randomBatch(random, int64(1000+10*i), random.IntN(maxValueBytes)))
	}
	return batches
}

// fromProducer makes a batch idempotent.
func fromProducer(b protocol.Batch, id int64, epoch int16, sequence int32) protocol.Batch {
	binary.BigEndian.PutUint64(b[43:], uint64(id))
	binary.BigEndian.PutUint16(b[51:], uint16(epoch))
	binary.BigEndian.PutUint32(b[53:], uint32(sequence))
	binary.BigEndian.PutUint32(b[17:], segment.Checksum(0, b[21:]))
	return b
}

func join(batches []protocol.Batch) (all []byte) {
	for _, b := range batches {
		all = append(all, b...)
	}
	return all
}

func split(data []byte) (batches []protocol.Batch) {
	for rest := protocol.Batch(data); len(rest) > 0; rest = rest[rest.Size():] {
		batches = append(batches, rest[:rest.Size()])
	}
	return batches
}

// fetch reads once, as a consumer does.
func fetch(l *Log, offset int64, maxBytes int, atLeastOne bool) ([]byte, error) {
	read, err := l.Read(offset, maxBytes, atLeastOne)
	defer read.Records.Release()
	data := make([]byte, read.Records.Len())
	if len(data) > 0 {
		err = read.Records.ReadAt(data, 0)
	}
	return data, err
}

// consume reads a log from its start to its high watermark.
func consume(l *Log, maxBytes int) (all []byte, err error) {
	for offset := l.Bounds().Start; ; {
		data, err := fetch(l, offset, maxBytes, true)
		if len(data) == 0 || err != nil {
			return all, err
		}
		batches := split(data)
		all, offset = append(all, data...), batches[len(batches)-1].LastOffset()+1
	}
}

func wantLog(t testing.TB, l *Log, want []protocol.Batch) {
	t.Helper()
	got, err := consume(l, 100<<10)
	ok(t, err)
	if !bytes.Equal(got, join(want)) {
		t.Fatalf("the log has %d bytes that differ from the %d written", len(got), len(join(want)))
	}
}

type unreachable = writertest.Unreachable

const someTime = 1_800_000_000_000

func oneRecord(producer int64, sequence int32, timestamp int64) protocol.Batch {
	return fromProducer(protocol.NewBatch(timestamp, protocol.Record{}), producer, 0, sequence)
}

// passBy has producers with the ids from..to write one batch each.
func passBy(t testing.TB, l *Log, from, to, now int64) {
	t.Helper()
	var last Seq
	for id := from; id < to; id++ {
		appended, err := l.Append(oneRecord(id, 0, now), now)
		last = appended.Seq
		if err != nil {
			t.Fatalf("producer %d: %v", id, err)
		}
	}
	ok(t, l.store.Wait(t.Context(), last))
}

func wantRetry(t testing.TB, l *Log, batch protocol.Batch, offset int64) {
	t.Helper()
	if got, err := l.Append(batch, someTime); err != nil || !got.Duplicate || got.Offset != offset {
		t.Fatalf("a retry by producer %d of offset %d got %+v, %v", batch.ProducerID(), offset, got, err)
	}
}

// These restate the parts' own constants.
const (
	checkpointInterval        = time.Minute
	idleInterval              = 30 * time.Second
	firstScrubPause           = time.Minute
	repairRetryPause          = 30 * time.Second
	checkLifetime             = 25 * time.Millisecond
	scrubBytes                = 1 << 20
	roughBytes                = 256 << 10
	loadBytes                 = 512 << 10
	indexSuffix, abortsSuffix = ".index", ".aborts"
	keysDir                   = "compaction"
)

// locked returns what get makes of a running store's log, under the log's lock.
func locked[T any](l *Log, get func(*writer.Log) T) T {
	l.log.Lock()
	defer l.log.Unlock()
	return get(l.log)
}

func active(l *Log) *segment.Segment { return locked(l, (*writer.Log).Active) }

func segmentsOf(l *Log) []*segment.Segment {
	return locked(l, func(l *writer.Log) []*segment.Segment { return slices.Clone(l.Segments) })
}

func internalsOf(s *Store) (in writer.Internals) {
	s.writer.Inspect(func(now writer.Internals) { in = now })
	return in
}

// seal rolls the active segment.
func seal(l *Log) error { return l.store.writer.Seal(l.log, writer.Seal{Segment: active(l)}) }

// sealDurably rolls the active segment as a local bound does, and returns once its records are durable.
func sealDurably(l *Log) error {
	return l.store.writer.Seal(l.log, writer.Seal{Segment: active(l), Early: true, Durably: true})
}
