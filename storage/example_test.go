package storage_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"skerry/protocol"
	"skerry/storage"
)

func Example() {
	dir, err := os.MkdirTemp("", "storage")
	check(err)
	defer os.RemoveAll(dir)
	options := storage.Options{Dir: dir, JournalBytes: 1 << 20}
	store, err := storage.Open(options)
	check(err)

	id := storage.LogID(store.NewID())
	var change storage.Change
	change.Create(id, storage.LogConfig{})
	_, err = store.Apply(&change)
	check(err)

	now := time.Now().UnixMilli()
	appended, err := store.Log(id).Append(protocol.NewBatch(now, protocol.Record{Value: []byte("21.5 °C")}), now)
	check(err)
	check(store.Wait(context.Background(), appended.Seq)) // from here on, it survives a power cut
	check(store.Close())

	store, err = storage.Open(options)
	check(err)
	defer store.Close()
	check(store.Log(id).Scan(0, func(batch protocol.Batch) error {
		return batch.Records(func(r protocol.Record) bool {
			fmt.Printf("%d: %s\n", r.Offset, r.Value)
			return true
		})
	}))
	// Output: 0: 21.5 °C
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
