package txn

import (
	"bytes"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/coordinator/offsets"
	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
	"skerry/storage"
)

// rotLatest flips a bit in the last record that names an id, in every copy of the log.
func (n *node) rotLatest(id string) {
	for _, name := range n.disk.Files() {
		data, err := n.disk.ReadFile(name)
		must(n.t, err)
		if at := bytes.LastIndex(data, []byte(id)); at >= 0 {
			data[at] ^= 1
			must(n.t, n.disk.WriteFile(name, data))
		}
	}
}

func TestDamageToAnIdleIDsRecordRevivesNoZombie(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootSmall(t)
		zombie := n.mustConnect("taken-over", state.Explicit)
		n.churn("between-")
		n.mustConnect("taken-over", state.Explicit)
		n.churn("after-")
		n.stop()
		n = n.powerCycle()
		n.wantIdle("taken-over")

		n.rotLatest("taken-over")
		time.Sleep(10 * time.Minute)
		n.list()
		if !n.store.Ledger().FencingDue {
			t.Fatalf("the damage was not found: %+v", n.store.Ledger())
		}
		must(t, n.fenceIfDamaged(t.Context()))

		n = n.powerCycle()
		if n.produce(zombie, outputs[0], nil) == nil {
			t.Error("the producer that had been fenced can write again")
		}
		n.mustConnect("taken-over", state.Explicit)
	})
}

func TestAnAbortTakesTheWholeTransactionOfAnIDThatWasIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootSmall(t)
		c := n.mustConnect("waking", state.Explicit)
		n.churn("other-")
		n.wantIdle("waking")

		earlier := n.ids.lock("") // as an order for a transaction without an owner would
		aborted := make(chan error)
		go func() { aborted <- n.Abort(t.Context(), Abort{Partition: outputs[0], Producer: c.Producer}) }()
		synctest.Wait()
		must(t, n.produce(c, outputs[0], nil))
		must(t, n.produce(c, outputs[1], nil))
		earlier.unlock()
		must(t, <-aborted)

		if n.end(c, true) == nil {
			t.Error("the transaction was committed without the partition that was aborted")
		}
		n.wantNothingOpen()
	})
}

func TestCommitsThatMeetDamageTogetherFenceOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := bootSmall(t)
		n.mustConnect("rotten", state.Explicit)
		n.churn("other-")
		n.stop()
		n = n.powerCycle()
		n.rotLatest("rotten")
		time.Sleep(10 * time.Minute)
		before := n.list()
		if !n.store.Ledger().FencingDue {
			t.Fatalf("the damage was not found: %+v", n.store.Ledger())
		}

		end := n.shell.Log().Bounds().End
		stall := n.ids.lock("other-99")
		var commits sync.WaitGroup
		for range 8 {
			commits.Go(func() {
				if err := n.fenceIfDamaged(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		stall.unlock()
		commits.Wait()
		if written := n.shell.Log().Bounds().End - end; written > int64(len(before))+1 {
			t.Errorf("%d records were written to fence %d ids", written, len(before))
		}
	})
}

func (n *node) appendDurably(log *storage.Log, batch protocol.Batch) {
	var change storage.Change
	change.Append(log, batch)
	seq, err := n.store.Apply(&change)
	must(n.t, err)
	must(n.t, n.store.Wait(n.t.Context(), seq))
}

func TestATransactionWithASkippedRecordAborts(t *testing.T) {
	for name, spoil := range map[string]func(*node, *client){
		"the record that added a partition": func(n *node, c *client) {
			key, value := n.describe(c.ID).Encode()
			n.appendDurably(n.shell.Log(), protocol.NewBatch(0, protocol.Record{Key: key, Value: value[:3]}))
			batch := protocol.NewTransactionalBatch(c.Producer.ID, c.Producer.Epoch, 0, protocol.Record{})
			n.appendDurably(n.logOf(outputs[1]), batch)
		},
		"an offset": func(n *node, c *client) {
			must(n.t, n.sendOffset(c, 1))
			key, value := offsets.Record{Key: offsets.Key{Group: c.ID, Topic: "in", Partition: 1}}.Encode()
			r := protocol.Record{Key: key, Value: value[:3]}
			n.appendDurably(n.logOf(OffsetsPartition),
				protocol.NewTransactionalBatch(c.Producer.ID, c.Producer.Epoch, 0, r))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := bootWithTopics(t, 1)
			c := n.mustConnect("id", state.Explicit)
			must(t, n.produce(c, outputs[0], []byte("part")))
			spoil(n, c)

			n = n.powerCycle()
			if n.end(c, true) == nil {
				t.Error("a part of the transaction was committed")
			}
			n.wantNothingOpen()

			c = n.mustConnect("id", state.Explicit)
			must(t, n.produce(c, outputs[0], []byte("whole")))
			n = n.powerCycle() // The same record is skipped again, and must fence nobody.
			must(t, n.end(c, true))
			values, err := n.readCommitted(outputs[0])
			must(t, err)
			if got := values["id"]; len(got) != 1 || got[0] != "whole" {
				t.Errorf("committed: %q", got)
			}
		})
	}
}
