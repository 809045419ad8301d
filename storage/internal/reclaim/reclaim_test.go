package reclaim

import (
	"errors"
	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/cleaner"
	"skerry/storage/internal/reader"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"skerry/storage/internal/writertest"
	"testing"
	"time"
)

func TestANearlyFullStoreSeldomSearchesWhileNothingChanges(t *testing.T) {
	disk := memdisk.New(1)
	disk.SetCapacity(32 << 20)
	w := writertest.Open(t, disk, nil)
	var change writer.Change
	for range 5000 {
		change.Creates = append(change.Creates, writer.Creation{ID: segment.LogID(w.IDs.New())})
	}
	_, err := w.Apply(&change)
	writertest.OK(t, errors.Join(err, w.Checkpoint(), w.Dir.Reserve.Hold()))
	total, free, err := disk.Space()
	writertest.OK(t, err)
	disk.SetCapacity(total - free + 1<<20)
	never := cleaner.Intervals{Retention: time.Hour, Compaction: time.Hour, Producers: time.Hour}
	r := Reclaimer{Writer: w, Cleaner: cleaner.New(w, reader.New(w.Dir, w, w.Damage), never, time.Hour)}
	searches := map[uint64]bool{}
	for range 30 {
		writertest.OK(t, r.round())
		searches[r.lastSearch.round] = true
	}
	if len(searches) < 3 || len(searches) > 6 {
		t.Errorf("in 30 rounds, it looked for space %d times", len(searches))
	}
}
