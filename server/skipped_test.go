package server

import (
	"errors"
	"testing"

	"skerry/internal/catalog/topicname"
	"skerry/internal/health"
	"skerry/protocol"
	"skerry/storage"
)

func TestEachCoordinatorsSkippedRecordIsRememberedAsALoss(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	options := Options{
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", Config: "[storage]\nio = 'syscall'",
	}
	b, err := Start(options)
	must(err)
	var change storage.Change
	unreported := map[health.LossKey]bool{}
	for _, name := range []string{topicname.Offsets, topicname.Transactions, topicname.Share} {
		_, err := b.term.state.Catalog.EnsureInternal(t.Context(), name)
		must(err)
		malformed := protocol.NewBatch(0, protocol.Record{Key: []byte{0}, Value: []byte{0}})
		change.Append(b.term.state.Catalog.Topic(name).Partition(0), malformed)
		unreported[health.LossKey{Kind: health.StateSkipped, Topic: name}] = true
	}
	_, err = b.node.Store.Apply(&change)
	must(errors.Join(err, b.Close()))

	b, err = Start(options)
	must(err)
	defer b.Close()
	for _, loss := range b.term.state.Losses.Recent() {
		delete(unreported, loss.LossKey)
	}
	if len(unreported) > 0 {
		t.Errorf("not reported: %v", unreported)
	}
}
