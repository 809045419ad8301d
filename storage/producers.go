package storage

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
	"skerry/storage/internal/producers"
)

// Producer is the state of an idempotent producer in one log.
type Producer struct {
	ID            int64
	Epoch         int16
	LastSequence  int32
	LastTimestamp int64
	// TransactionStart is the first offset of its open transaction, or -1.
	TransactionStart int64
	// CoordinatorEpoch is that of its last marker, or -1.
	CoordinatorEpoch int32
}

// Producers lists the log's idempotent producers.
func (l *Log) Producers() (list []Producer) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	for id, p := range l.producers.All() {
		list = append(list, l.describeProducer(id, p))
	}
	return list
}

// Producer returns one of the log's idempotent producers.
func (l *Log) Producer(id int64) (p Producer, known bool) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if !l.producers.Knows(id) {
		return p, false
	}
	return l.describeProducer(id, l.producers.Get(id)), true
}

func (l *Log) describeProducer(id int64, p *producers.Producer) Producer {
	return Producer{
		ID: id, Epoch: p.Epoch, LastSequence: p.Last().LastSequence, LastTimestamp: p.Timestamp,
		TransactionStart: l.open.Start(id), CoordinatorEpoch: p.CoordinatorEpoch,
	}
}

// KnowsProducer reports whether Producers would list the id.
func (l *Log) KnowsProducer(id int64) bool {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.producers.Knows(id)
}

// checkProducer returns the first copy of a batch that is a retry.
func (l *Log) checkProducer(batch protocol.Batch, now int64) (*producers.Batch, error) {
	first, err := l.producers.Check(batch, l.next() == 0 && !l.mayGoOn(batch.ProducerID()))
	if first == nil && err == nil && !batch.IsTransactional() && l.open.Has(batch.ProducerID()) {
		err = protocol.Errorf(kerr.InvalidTxnState, "producer %d has an open transaction, but its batch is not transactional", batch.ProducerID())
	}
	if first == nil && err == nil {
		err = l.store.producers.admit(l, batch, now)
	}
	return first, err
}

// SetName tells the store what producers call the log, which is not stored. Those that
// were writing to a deleted log may go on from their old sequence in the next of its name.
func (l *Log) SetName(name string) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	l.name = int64(extendChecksum(0, []byte(name))) + 1
}

// mayGoOn reports whether a producer may have had batches acknowledged that an empty log does not show: the
// log's predecessor was deleted, or since the producer began, a crash, damage or a restore has raised the epoch.
func (l *Log) mayGoOn(producer int64) bool {
	s := l.store
	return s.producers.departed.Has(l.name, producer) || l.epoch() > 0 && producer>>idBits < int64(s.journal.Head().Boot)
}

// noteProducer takes a stored batch into the table of producers. A marker
// cannot be refused, so past the limit it leaves out a producer that wrote nothing here.
func (l *Log) noteProducer(batch protocol.Batch, now int64) {
	all, id := &l.store.producers, batch.ProducerID()
	if id < 0 || batch.IsControl() && !all.hasRoom(l) && !l.producers.Knows(id) {
		return
	}
	had := l.producers.Len()
	if l.producers.Add(batch, now) {
		all.total += l.producers.Len() - had
		all.noteUnpacked(l)
	}
}

// forgetProducer is told of each producer that leaves the log's table.
func (l *Log) forgetProducer(id int64) {
	l.store.producers.total--
	l.store.producers.departed.Expired(id)
	l.store.changes.noteForgetful(l)
}
