package simulation

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/coordinator/offsets"
	"skerry/internal/coordinator/txn"
	"skerry/internal/coordinator/txn/state"
	"skerry/storage"
)

const transactionTimeout = 20 * time.Second

type transaction struct {
	name  string
	began time.Time
	// writes are those that are still to be acknowledged. The offset follows them, if it has one.
	writes            []*write
	offset            int64
	wantsOffset       bool
	hasOffset         bool // that was acknowledged
	commit, mayCommit bool // the client's plan, and whether it has asked for it
	committed         fact
}

// A transactor runs transactions one after another, with the offsets of a group of its own name.
type transactor struct {
	actor
	id        string
	flow      state.Flow
	producer  state.Producer
	sequences map[*partition]int32
	open      *transaction
	all       []*transaction
	former    []state.Producer // whose requests may still turn up
}

func newTransactor(w *world, id string, flow state.Flow) *transactor {
	return &transactor{actor: w.newActor(), id: id, flow: flow, producer: state.NoProducer}
}

func (t *transactor) claim(as state.Producer) state.Claim {
	return state.Claim{ID: t.id, Producer: as, Flow: t.flow}
}

func (t *transactor) act(b *box) {
	if oneIn(t.random, 30) {
		t.abandon()
	}
	t.advance(b)
	if len(t.former) > 0 && t.producer != state.NoProducer && oneIn(t.random, 4) {
		t.sendStaleRequest(b, t.former[max(len(t.former)-1-t.random.IntN(4)/2, 0)])
	}
}

// abandon simulates a crash of the client. Its successor knows nothing.
func (t *transactor) abandon() {
	t.become(state.NoProducer)
	t.open = nil
}

func (t *transactor) become(next state.Producer) {
	if next == t.producer {
		return
	}
	if t.producer != state.NoProducer {
		t.former = append(t.former, t.producer)
	}
	t.producer, t.sequences = next, map[*partition]int32{}
}

// advance makes the client's next request.
func (t *transactor) advance(b *box) {
	if t.producer == state.NoProducer {
		t.connect(b)
		return
	}
	if t.open == nil {
		t.begin()
	}
	x := t.open
	switch {
	case len(x.writes) > 0:
		if t.heard(t.produce(b, t.producer, x.writes[0])) {
			x.writes = x.writes[1:]
		}
	case x.wantsOffset && !x.hasOffset:
		x.hasOffset = t.heard(t.sendOffset(b, t.producer, x.offset, x.name))
	default:
		t.end(b, x)
	}
}

func (t *transactor) connect(b *box) {
	var next state.Producer
	var err error
	t.wait(func() {
		next, err = b.transactions.Init(t.ctx, t.claim(state.NoProducer), int32(transactionTimeout.Milliseconds()))
	})
	if t.succeeded("InitProducerId", err) {
		t.trace.note("%s goes on as %v", t.id, next)
		t.become(next)
	}
}

func (t *transactor) begin() {
	x := &transaction{
		name: t.id + "/" + strconv.Itoa(len(t.all)), began: time.Now(),
		commit: !oneIn(t.random, 3), wantsOffset: oneIn(t.random, 2), offset: t.partitions[0].ends.last(),
	}
	for range 1 + t.random.IntN(2) {
		x.writes = append(x.writes, t.newWrite(pick(t.random, t.partitions...), t.producer, t.sequences, x))
	}
	t.open, t.all = x, append(t.all, x)
}

// heard reports whether the client learns that a request has succeeded.
func (t *transactor) heard(err error) bool {
	if !isFenced(err) {
		return t.succeeded("a request in "+t.open.name, err) && !oneIn(t.random, 8)
	}
	t.promise(12, t.maySeemAsOld(t.open.began, transactionTimeout),
		"%s was ended by neither its client nor its timeout", t.open.name)
	t.settle(t.open, false)
	t.abandon()
	return false
}

func (t *transactor) enrol(b *box, as state.Producer, p state.Partition) error {
	if t.flow == state.Implicit {
		return nil
	}
	return b.transactions.AddPartitions(t.ctx, t.claim(as), []state.Partition{p})
}

func (t *transactor) produce(b *box, as state.Producer, write *write) (err error) {
	var stored storage.Appended
	t.wait(func() {
		if err = t.enrol(b, as, write.to.Partition); err != nil && as == t.producer {
			return
		}
		var seq storage.Seq
		seq, err = b.transactions.Write(t.claim(as), write.to.Partition, nil, func() (_ storage.Seq, err error) {
			stored, err = write.appendTo(b)
			return stored.Seq, err
		})
		err = cmp.Or(b.store.Wait(t.ctx, seq), err)
	})
	if err == nil {
		t.acknowledge(write, stored.Offset, stored.Duplicate)
	}
	return err
}

func (t *transactor) sendOffset(b *box, as state.Producer, offset int64, label string) (err error) {
	t.wait(func() {
		if err = t.enrol(b, as, txn.OffsetsPartition); err == nil {
			err = b.transactions.CommitOffsets(t.ctx, t.claim(as), caller.Member{Group: t.id, Generation: -1},
				position(b, eventsTopic, offset, label))
		}
	})
	return err
}

func position(b *box, topic string, offset int64, label string) []offsets.Record {
	return []offsets.Record{
		{
			Key: offsets.Key{Topic: topic}, Position: offsets.Position{Offset: offset, Metadata: label},
			TopicID: b.topics.Topic(topic).ID,
		},
	}
}

func (t *transactor) end(b *box, x *transaction) {
	x.mayCommit = x.commit
	var next state.Producer
	var err error
	t.wait(func() { next, err = b.transactions.End(t.ctx, t.claim(t.producer), x.commit) })
	t.trace.note("%s asks to commit: %v, and gets %v", x.name, x.commit, err)
	if t.flow == state.Implicit && x.commit && errors.Is(err, kerr.InvalidTxnState) {
		err = kerr.ProducerFenced // it passed for a retry of the abort that a timeout made
	}
	if err == nil {
		t.settle(x, x.commit)
	}
	if t.heard(err) {
		t.open = nil
		if x.commit {
			t.counts[committed]++
		}
		t.become(next)
	}
}

// settle takes note of a transaction's outcome, from an answer or from what a consumer sees of it.
func (w *world) settle(x *transaction, isCommitted bool) {
	w.promise(10, !isCommitted || x.mayCommit, "%s shows, though its client never asked to commit it", x.name)
	w.promise(11, x.committed.learn(isCommitted), "%s was committed: %v, and now seems not to be so",
		x.name, x.committed.value)
}

// sendStaleRequest makes a request of an earlier epoch, which must change nothing.
func (t *transactor) sendStaleRequest(b *box, as state.Producer) {
	switch t.random.IntN(3) {
	case 0:
		write := t.newWrite(pick(t.random, t.partitions...), as, map[*partition]int32{},
			&transaction{name: "a fenced transaction"})
		for _, r := range write.records {
			r.refused = true
		}
		t.promise(11, t.produce(b, as, write) != nil, "%v wrote after it was fenced", as)
		t.counts[fenced]++
	case 1:
		t.promise(11, t.sendOffset(b, as, 0, "fenced") != nil, "%v sent an offset after it was fenced", as)
		t.counts[fenced]++
	default:
		// It may pass for a retry. Any effect shows in the open transaction.
		commit := oneIn(t.random, 2)
		t.wait(func() { _, _ = b.transactions.End(t.ctx, t.claim(as), commit) })
		t.counts[lateEnd]++
	}
}

func (t *transactor) finish(b *box) {
	begun := len(t.all)
	t.eventually("a transaction", func() bool {
		t.advance(b)
		return len(t.all) > begun && t.open == nil && t.producer != state.NoProducer
	})
}
