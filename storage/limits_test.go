package storage

import (
	"bytes"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/memdisk"
	"skerry/internal/testkit/vfstest"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/writer"
)

func TestAChangeTooLargeForOneRecordIsRefusedAndTheLargestSurvives(t *testing.T) {
	s := open(t, tiny(memdisk.New(1)))
	var largest []byte
	for size := s.writer.Limits.ChangeBytes - 2*entry.SmallBytes; ; size += 16 {
		note := bytes.Repeat([]byte{byte(size)}, int(size))
		if err := s.tier.SetUploadNote(t.Context(), note); errors.Is(err, kerr.MessageTooLarge) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		largest = note
	}
	if got := crash(t, s).tier.UploadNote(); len(largest) == 0 || !bytes.Equal(got, largest) {
		t.Errorf("the note has %d bytes, and %d were acknowledged", len(got), len(largest))
	}
}

// The test disk keeps no bytes for the start of the segment, which is never written or read.
func TestASegmentGrowsPastTwoAndFourGiBAndAsManyOffsets(t *testing.T) {
	for _, limit := range []int64{1 << 31, 1 << 32} {
		roomyDisk := memdisk.New(1)
		roomyDisk.SetCapacity(1 << 40) // a segment may take a sixteenth
		var disk vfs.FS = roomyDisk
		restart := crash
		if sized(0, 1) == 1 {
			disk, restart = vfstest.OpenDisk(t, t.TempDir(), "auto"), reopen
		}
		s, config := open(t, roomy(disk)), LogConfig{SegmentBytes: 2 * limit}
		l, batches := create(t, s, config), randomBatches(1, 24, 400_000)
		s.writer.Annotate([]*writer.Log{l.log}, func(int, *writer.Log) writer.Effect {
			seg := l.log.Active()
			seg.Index.AddDamaged(limit-1<<20, limit-20)
			seg.SetInFile()
			l.log.Partition.Start, l.log.Partition.Next = seg.End(), seg.End()
			return writer.NoEffect
		})
		write(t, l, batches[0])
		ok(t, s.writer.Checkpoint())
		write(t, l, batches[1:]...)
		wantLog(t, l, batches)
		s = restart(t, s)
		wantLog(t, s.Log(l.ID()), batches)
		if l = reopen(t, s).Log(l.ID()); len(l.log.Segments) != 1 || l.Size() < limit || l.Bounds().End < limit {
			t.Errorf("%d segments have %d bytes, and the bounds %+v", len(l.log.Segments), l.Size(), l.Bounds())
		}
		wantLog(t, l, batches)
	}
}
