package writer

import (
	"skerry/protocol"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/partition"
	"skerry/storage/internal/producers"
	"skerry/storage/internal/segment"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// These limits are for the default memory_limit.
const (
	// maxProducers bounds pairs of an idempotent producer and a partition.
	maxProducers = 500_000
	// maxProducersOfLog bounds a DescribeProducers answer, and leaves room for other logs.
	maxProducersOfLog = 100_000
	// New pairs are taken up to maxProducerBytes. Known ones grow as their windows fill, but only
	// with wildly scattered timestamps can they reach mostProducerBytes.
	maxProducerBytes, mostProducerBytes = 16 << 20, 28 << 20
	// maxUnpacked is how many pairs may be at their full size.
	maxUnpacked = 16_384
)

// At a limit, producers expire sooner, but never before crowdedExpiry. That is well past any client's retries.
const crowdedExpiry = 15 * time.Minute

// errTooManyProducers is made once, since a broker at the limit refuses batches by the thousand.
var errTooManyProducers = protocol.Errorf(kerr.ThrottlingQuotaExceeded,
	"the broker already tracks as many active producers as its memory_limit allows: reuse producers")

// Producers keeps the idempotent producers of all logs within their memory.
type Producers struct {
	w                      *Writer
	total, bytes, unpacked int
	limits                 struct{ total, ofLog, bytes, mostBytes, unpacked int }

	// lastSweep and swept are the broker's and the system's time of the last search for producers to forget.
	lastSweep int64
	swept     time.Time
	departed  producers.Departed
	refused   producers.Refused
}

func (ps *Producers) init(w *Writer) {
	const kiB = 1 << 10
	scale := w.options.Scale
	// An int may have 32 bits.
	bytes := func(limit int) int { return min(scale.Of(limit/kiB), 1<<20) * kiB }
	ps.w = w
	ps.limits.total, ps.limits.ofLog = scale.Of(maxProducers), scale.Of(maxProducersOfLog)
	ps.limits.bytes, ps.limits.mostBytes = bytes(maxProducerBytes), bytes(mostProducerBytes)
	ps.limits.unpacked = scale.Of(maxUnpacked)
}

// List returns a log's producers.
func (ps *Producers) List(l *Log) (list []partition.Producer) {
	ps.w.mu.Lock()
	defer ps.w.mu.Unlock()
	for id, p := range l.Partition.Producers.All() {
		list = append(list, l.Partition.Describe(id, p))
	}
	return list
}

// Get returns one of a log's producers.
func (ps *Producers) Get(l *Log, id int64) (p partition.Producer, known bool) {
	ps.w.mu.Lock()
	defer ps.w.mu.Unlock()
	if !l.Partition.Producers.Knows(id) {
		return p, false
	}
	return l.Partition.Describe(id, l.Partition.Producers.Get(id)), true
}

// Knows is Get for a caller that needs no details.
func (ps *Producers) Knows(l *Log, id int64) bool {
	ps.w.mu.Lock()
	defer ps.w.mu.Unlock()
	return l.Partition.Producers.Knows(id)
}

// LastBatches returns the base offset of each producer's last batch in a log, by the producer's id.
func (ps *Producers) LastBatches(l *Log) map[int64]int64 {
	ps.w.mu.Lock()
	defer ps.w.mu.Unlock()
	offsets := map[int64]int64{}
	for id, p := range l.Partition.Producers.All() {
		offsets[id] = p.Last().Offset
	}
	return offsets
}

// SetName says what producers call a log.
func (ps *Producers) SetName(l *Log, name string) {
	ps.w.mu.Lock()
	defer ps.w.mu.Unlock()
	l.name = int64(segment.Checksum(0, []byte(name))) + 1
}

// check returns the first copy of a batch that is a retry, or refuses a batch that is out of sequence.
func (ps *Producers) check(l *Log, batch protocol.Batch, now int64) (*producers.Batch, error) {
	first, err := l.Partition.CheckProducer(batch, l.Partition.Next == 0 && !ps.mayGoOn(l, batch.ProducerID()))
	if first == nil && err == nil {
		err = ps.admit(l, batch, now)
	}
	return first, err
}

// mayGoOn reports whether a producer may have had batches acknowledged that an empty log does not show: the
// log's predecessor was deleted, or since the producer began, a crash, damage or a restore has raised the epoch.
func (ps *Producers) mayGoOn(l *Log, producer int64) bool {
	return ps.departed.Has(l.name, producer) ||
		l.Epoch() > 0 && identity.BootOf(producer) < int64(ps.w.journal.Head().Boot)
}

// hasRoom reports whether a log may take a new producer.
func (ps *Producers) hasRoom(l *Log) bool {
	return l.Partition.Producers.Len() < ps.limits.ofLog && ps.total < ps.limits.total && ps.bytes < ps.limits.bytes
}

// admit refuses a batch for whose state there is no room, or that would overtake one that was refused.
func (ps *Producers) admit(l *Log, batch protocol.Batch, now int64) error {
	id, known := int64(l.ID), l.Partition.Producers.Knows(batch.ProducerID())
	if known {
		ps.refused.Remove(id, batch) // A marker may have come before the retry.
	}
	if known && ps.bytes < ps.limits.mostBytes {
		return nil
	}
	if err := ps.refused.Check(id, batch); err != nil {
		return err
	}
	if !ps.hasRoom(l) {
		ps.makeRoom(l, now)
	}
	if known && ps.bytes < ps.limits.mostBytes || ps.hasRoom(l) {
		ps.refused.Remove(id, batch)
		return nil
	}
	if !known {
		ps.refused.Add(id, batch)
	}
	return errTooManyProducers
}

// note takes a stored batch into its log's table. A marker cannot be refused, so past the limit
// it leaves out a producer that wrote nothing to the log.
func (ps *Producers) note(l *Log, batch protocol.Batch, now int64) {
	table, id := &l.Partition.Producers, batch.ProducerID()
	if id < 0 || batch.IsControl() && !ps.hasRoom(l) && !table.Knows(id) {
		return
	}
	had := table.Len()
	if unpacked := table.Add(batch, now); unpacked {
		ps.total += table.Len() - had
		if ps.unpacked++; ps.unpacked >= ps.limits.unpacked {
			ps.pack()
		}
	}
}

// noteDeletion remembers the producers of a log that has a name, since they may go on in the next log of that name.
func (ps *Producers) noteDeletion(l *Log, name int64) {
	if name != 0 && l.Partition.Next > 0 {
		ps.departed.Add(name, &l.Partition.Producers)
	}
	ps.total -= l.Partition.Producers.Len()
	ps.recount(l)
}

// pack shrinks the tables of all logs that have changed since the last checkpoint.
func (ps *Producers) pack() {
	for _, l := range ps.w.changes.logs {
		l.Partition.Producers.Pack()
		ps.recount(l)
	}
	ps.unpacked = 0
}

func (ps *Producers) recount(l *Log) {
	bytes := l.Partition.Producers.PackedBytes()
	if l.Deleted {
		bytes = 0
	}
	ps.bytes += bytes - int(l.countedProducerBytes)
	l.countedProducerBytes = int32(bytes)
}
