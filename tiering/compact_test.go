package tiering

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

func TestALogLargerThanTheDiskIsCompactedInTwoDownloads(t *testing.T) {
	for name, cuts := range map[string]int{"undisturbed": 0, "with power cuts": 3} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) { compactLargeLog(w, cuts) })
		})
	}
}

func compactLargeLog(w *world, cuts int) {
	const capacity, keys = 32 << 20, 40_000
	disk := memdisk.New(1)
	disk.SetCapacity(capacity)
	b := w.boot(disk)
	table, events, want := b.create(storage.LogConfig{}), b.create(storage.LogConfig{}), map[string]string{}
	// Each batch has records that stay and records that go, so every segment is written again.
	for first := 0; first < keys; first += 90 {
		var records []protocol.Record
		for key := first; key < first+100; key++ {
			r := w.record(1000)
			r.Key = fmt.Append(nil, key)
			records, want[string(r.Key)] = append(records, r), string(r.Value)
		}
		b.apply(func(c *storage.Change) { c.Append(b.store.Log(table), protocol.NewBatch(1000, records...)) })
		if first%900 == 0 {
			ok(w, b.round())
			time.Sleep(2 * time.Second)
		}
	}
	size, before := b.store.Log(table).Size(), w.bucket.Stats().BytesReceived
	w.configs[table] = storage.LogConfig{Compact: true, MinDirtyRatio: 0.5}
	b.store.Log(table).Configure(w.configs[table])
	for step := range 150 {
		b.write(events, 1, 100_000) // a refusal fails the test
		ok(w, b.round())
		time.Sleep(2 * time.Second)
		if step%12 == 11 && step/12 < cuts {
			b = b.powerCut()
		}
	}
	downloaded, left := w.bucket.Stats().BytesReceived-before, b.store.Log(table).Size()
	w.Logf("%d bytes became %d, with %d downloaded", size, left, downloaded)
	if downloaded > 2*size || left > size*92/100 || left < capacity {
		w.Error("that is not what was wanted")
	}
	got := map[string]string{}
	ok(w, b.store.Log(table).Scan(0, func(batch protocol.Batch) error {
		return batch.Records(func(r protocol.Record) bool { got[string(r.Key)] = string(r.Value); return true })
	}))
	if !maps.Equal(got, want) {
		w.Error("the log has lost its latest values")
	}
}
