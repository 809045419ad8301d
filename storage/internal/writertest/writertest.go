// Package writertest opens a writer for the tests of the parts that stand on one. Nothing runs in the background
// but the writer's flusher, so a test takes each step itself.
package writertest

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"skerry/internal/base/clock"
	"skerry/internal/base/disk/vfs"
	"skerry/protocol"
	"skerry/storage/internal/capture"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/recovery"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"testing"
)

// OK ends the test if there is an error.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Open sets up or recovers a directory. The writer is closed at the end of the test.
func Open(t testing.TB, disk vfs.FS, remote segment.Remote) *writer.Writer {
	t.Helper()
	const journalBytes, tailBytes, openFiles = 8 << 20, 4 << 20, 256
	id, err := identity.Read(disk)
	if errors.Is(err, fs.ErrNotExist) {
		id, err = identity.Create(disk, journalBytes, identity.Origin{}, capture.FirstState(0))
	}
	OK(t, err)
	w, err := recovery.Open(func() writer.Options {
		dir := &segment.Dir{
			FS: disk, Remote: remote, Clock: clock.New(), Logger: slog.New(slog.DiscardHandler),
			Block: segment.Block(id.BlockBytes),
		}
		dir.Init(openFiles, writer.LimitsFor(id).ReserveBytes)
		return writer.Options{
			Dir: dir, Identity: id, Damage: damage.NewTracker(dir), TailBytes: tailBytes, OpenFiles: openFiles,
		}
	}, nil)
	OK(t, err)
	t.Cleanup(func() { _, _ = w.Stop(), w.Close() }) // The test may have broken the disk.
	OK(t, w.Measure())
	return w
}

// Create returns a new log.
func Create(t testing.TB, w *writer.Writer, config segment.Config) *writer.Log {
	t.Helper()
	id := segment.LogID(w.IDs.New())
	seq, err := w.Apply(&writer.Change{Creates: []writer.Creation{{ID: id, Config: config}}})
	OK(t, errors.Join(err, w.Wait(t.Context(), seq)))
	return w.Logs.Get(id)
}

// Write appends batches that each have one value of the given size, and returns once they are durable.
func Write(t testing.TB, w *writer.Writer, l *writer.Log, batches, valueBytes int) {
	t.Helper()
	for range batches {
		_, err := w.Append(l, protocol.NewBatch(1000, protocol.Record{Value: make([]byte, valueBytes)}),
			w.Dir.Clock.Now())
		OK(t, err)
	}
	OK(t, w.Wait(t.Context(), w.LastSeq()))
}

// Unreachable is a remote tier that nothing can be read from.
type Unreachable struct{}

// ReadAt always fails.
func (Unreachable) ReadAt(segment.RemoteFile, []byte, int64, segment.Waker) error {
	return io.ErrClosedPipe
}

// Distrust does nothing.
func (Unreachable) Distrust(segment.RemoteFile, int64, int64) {}
