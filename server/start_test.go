package server

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/catalog/topicname"
	"skerry/protocol"
	"skerry/storage"
)

// Whatever holds records against retention may be among the parts that a failed start never reached.
func TestAFailedStartDeletesNothing(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	options := Options{
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "127.0.0.1:0",
		Config: "[storage]\nio = 'syscall'\n[[topic]]\nname = 'events'\nretention.bytes = 0",
	}
	b, err := Start(options)
	must(err)
	must(b.term.state.Shares.Prepare(context.Background()))
	var change storage.Change
	events := b.term.state.Catalog.Topic("events").Partition(0)
	change.Append(events, protocol.NewBatch(0, protocol.Record{Value: []byte("unsent")}))
	change.Append(b.term.state.Catalog.Topic(topicname.Share).Partition(0),
		protocol.NewBatch(0, protocol.Record{Key: []byte{0x7f, 0, 0, 0}, Value: []byte{0, 1}}))
	_, err = b.node.Store.Apply(&change)
	must(errors.Join(err, b.Close()))

	synctest.Test(t, func(t *testing.T) {
		b, err := newBroker(options)
		if err != nil {
			t.Fatal(err)
		}
		defer b.Close()
		if err := b.start(); !errors.Is(err, catalog.ErrNewer) {
			t.Fatalf("the start gave %v, want it to fail at the share groups", err)
		}
		time.Sleep(2 * b.cfg.Kafka.RetentionCheckInterval) // on the bubble's clock
		synctest.Wait()
		if start := b.node.Store.Log(events.ID()).Bounds().Start; start != 0 {
			t.Errorf("retention moved the log's start to %d", start)
		}
	})
}
