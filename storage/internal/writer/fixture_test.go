package writer

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"skerry/internal/base/clock"
	"skerry/internal/base/disk/vfs"
	"skerry/protocol"
	"skerry/storage/internal/capture"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/segment"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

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

// fromProducer makes a batch idempotent.
func fromProducer(b protocol.Batch, id int64, epoch int16, sequence int32) protocol.Batch {
	binary.BigEndian.PutUint64(b[43:], uint64(id))
	binary.BigEndian.PutUint16(b[51:], uint16(epoch))
	binary.BigEndian.PutUint32(b[53:], uint32(sequence))
	binary.BigEndian.PutUint32(b[17:], segment.Checksum(0, b[21:]))
	return b
}

// open returns a writer on a new directory, which is closed at the end of the test.
func open(t testing.TB, disk vfs.FS, journalBytes, tailBytes int64) *Writer {
	t.Helper()
	return start(t, disk,
		must(identity.Create(disk, journalBytes, identity.Origin{}, capture.FirstState(0))), tailBytes)
}

// start is recovery for a directory whose journal has nothing to replay.
func start(t testing.TB, disk vfs.FS, id identity.Identity, tailBytes int64) *Writer {
	t.Helper()
	const openFiles = 256
	dir := &segment.Dir{
		FS: disk, Clock: clock.New(), Logger: slog.New(slog.DiscardHandler), Block: segment.Block(id.BlockBytes),
	}
	dir.Init(openFiles, LimitsFor(id).ReserveBytes)
	r := must(NewRecovery(Options{
		Dir: dir, Identity: id, Damage: damage.NewTracker(dir), TailBytes: tailBytes, OpenFiles: openFiles,
		Tuning: Tuning{ProducerExpiry: 24 * time.Hour},
	}, tailBytes, nil))
	ok(t, r.LoadCheckpoint(false))
	must(r.OpenJournal(vfs.Write))
	r.NextBoot()
	must(r.FirstCheckpoint())
	w := r.Finish()
	t.Cleanup(func() {
		if !errors.Is(w.Err(), errClosed) {
			ok(t, errors.Join(w.Stop(), w.Close()))
		}
	})
	ok(t, w.Measure())
	return w
}

func reopen(t testing.TB, w *Writer) *Writer {
	t.Helper()
	ok(t, errors.Join(w.Stop(), w.Close()))
	return start(t, w.Dir.FS, w.Identity, w.options.TailBytes)
}

func create(t testing.TB, w *Writer) *Log {
	t.Helper()
	id := segment.LogID(w.IDs.New())
	ok(t, w.Wait(t.Context(), must(w.Apply(&Change{Creates: []Creation{{ID: id}}}))))
	return w.Logs.Get(id)
}

// write appends batches, and returns once they are durable.
func write(t testing.TB, w *Writer, l *Log, batches ...protocol.Batch) {
	t.Helper()
	for _, b := range batches {
		must(w.Append(l, b, w.Dir.Clock.Now()))
	}
	ok(t, w.Wait(t.Context(), w.LastSeq()))
}

func plainBatch() protocol.Batch { return protocol.NewBatch(1000, protocol.Record{Value: []byte("1")}) }
