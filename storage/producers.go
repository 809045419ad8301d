package storage

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
	"skerry/storage/internal/producers"
)

const (
	// maxProducers bounds pairs of an idempotent producer and a partition.
	maxProducers = 100_000
	// At that bound, producers expire after this instead. It is well past any client's retries.
	crowdedExpiry = 15 * time.Minute
)

type producerCount struct {
	total     int
	lastSweep int64
	swept     time.Time
	departed  producers.Departed
	refused   producers.Refused
}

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

func (s *Store) producerLimit() int { return s.Scale().Of(maxProducers) }

// KnowsProducer reports whether Producers would list the id.
func (l *Log) KnowsProducer(id int64) bool {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.producers.Knows(id)
}

// errTooManyProducers is made once, since a broker at the limit refuses batches by the thousand.
var errTooManyProducers = protocol.Errorf(kerr.ThrottlingQuotaExceeded, "the broker already tracks as many active producers as its memory_limit allows: reuse producers")

// checkProducer returns the first copy of a batch that is a retry.
func (l *Log) checkProducer(batch protocol.Batch, now int64) (*producers.Batch, error) {
	first, err := l.producers.Check(batch, l.next() == 0 && !l.mayGoOn(batch.ProducerID()))
	if first == nil && err == nil && !batch.IsTransactional() && l.open.Has(batch.ProducerID()) {
		err = protocol.Errorf(kerr.InvalidTxnState, "producer %d has an open transaction, but its batch is not transactional", batch.ProducerID())
	}
	if err == nil && !l.producers.Knows(batch.ProducerID()) {
		err = l.checkNewProducer(batch, now)
	}
	return first, err
}

func (l *Log) checkNewProducer(batch protocol.Batch, now int64) error {
	s, c := l.store, &l.store.producers
	if err := c.refused.Check(int64(l.id), batch); err != nil {
		return err
	}
	// Each request has its own now, so an earlier one is no sign that the clock went back.
	if c.total >= s.producerLimit() && (now-c.lastSweep > 1000 || time.Since(c.swept) > time.Second) {
		s.expireProducers(now, crowdedExpiry)
		c.lastSweep, c.swept = max(c.lastSweep, now), time.Now()
	}
	if c.total >= s.producerLimit() {
		c.refused.Add(int64(l.id), batch)
		return errTooManyProducers
	}
	c.refused.Remove(int64(l.id), batch)
	return nil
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

// tracks reports whether a stored batch goes into the table of producers. A marker
// cannot be refused, so past the limit it leaves out a producer that wrote nothing here.
func (l *Log) tracks(batch protocol.Batch) bool {
	id := batch.ProducerID()
	return id >= 0 && (!batch.IsControl() || l.store.producers.total < l.store.producerLimit() || l.producers.Knows(id))
}

func (s *Store) expireProducers(now int64, silence time.Duration) {
	at := s.Clock().At(now)
	stale := func(lastWrite int64) bool { return at.Age(lastWrite) > silence.Milliseconds() }
	for _, l := range s.logs {
		s.producers.total -= l.producers.Expire(stale, l.open.Has, &s.producers.departed)
	}
}
