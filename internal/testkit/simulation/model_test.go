package simulation

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
)

// The topics. No record of the first two is ever old enough for retention, unless a wrong clock is believed.
const (
	eventsTopic = "events"
	tableTopic  = "table" // compacted
	recentTopic = "recent"

	recentBytes = 40 << 10
	recentAge   = 40 * time.Second
)

// The model is what clients have sent, and what they have been told. If a response was lost, the outcome is unknown
// until a read decides it.
type model struct {
	partitions []*partition
	records    []*record // by number
}

type partition struct {
	state.Partition
	at map[int64]*record // nil for a marker
	// ends holds how far it has been shown to be durable.
	ends history
	// trimAsked is the highest start that was asked for, and trims holds those that were granted.
	trimAsked int64
	trims     history
	excused   int64 // policy explains the loss of all below it
	epoch     int32
}

// A history holds the successive values of a number that only a restore lowers.
type history []moment

type moment struct {
	at    time.Time
	value int64
}

func (h history) last() int64 {
	if len(h) == 0 {
		return 0
	}
	return h[len(h)-1].value
}

func (h *history) raise(value int64) {
	if value > h.last() {
		*h = append(*h, moment{time.Now(), value})
	}
}

func (h *history) forgetFrom(at time.Time) {
	for len(*h) > 0 && !(*h)[len(*h)-1].at.Before(at) {
		*h = (*h)[:len(*h)-1]
	}
}

// A fact is unknown until a client is told, and never changes afterwards.
type fact struct {
	known, value bool
	since        time.Time
}

// learn records a value, and reports whether it agrees with what was known.
func (f *fact) learn(value bool) bool {
	if !f.known {
		*f = fact{true, value, time.Now()}
	}
	return f.value == value
}

func (f *fact) forgetFrom(at time.Time) { f.known = f.known && f.since.Before(at) }

type record struct {
	protocol.Record // its Offset is -1 until it is known
	number          int
	partition       *partition
	producer        state.Producer
	transaction     *transaction
	sent            time.Time
	refused         bool
}

func (r *record) String() string    { return fmt.Sprintf("record %d of %v", r.number, r.partition) }
func (p *partition) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Index) }

func newModel() (m model) {
	for _, p := range []state.Partition{
		{Topic: eventsTopic}, {Topic: eventsTopic, Index: 1}, {Topic: tableTopic}, {Topic: recentTopic},
	} {
		m.partitions = append(m.partitions, &partition{Partition: p, at: map[int64]*record{}})
	}
	return m
}

// A write is a batch that a producer may send many times.
type write struct {
	to      *partition
	records []*record
	batch   protocol.Batch
}

var noise = func() []byte {
	noise := make([]byte, 64<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it cannot fail
	return noise
}()

// newWrite gives each record a number, in a header, and moves the producer's sequence on.
func (a actor) newWrite(to *partition, from state.Producer, sequences map[*partition]int32, in *transaction) *write {
	w, plain := &write{to: to}, []protocol.Record(nil)
	for range 1 + a.random.IntN(3) {
		r := &record{number: len(a.records), partition: to, producer: from, transaction: in, sent: time.Now()}
		size := a.random.IntN(pick(a.random, 20, 20, 20, 200, 200, 200, 200, 2000, 2000, 12_000))
		r.Key, r.Value = []byte{'a' + byte(a.random.IntN(8))}, noise[a.random.IntN(len(noise)-size):][:size]
		r.Headers = []protocol.RecordHeader{{Value: binary.BigEndian.AppendUint32(nil, uint32(r.number))}}
		if to.Topic == tableTopic && oneIn(a.random, 6) {
			r.Value = nil
		}
		plain, r.Offset = append(plain, r.Record), -1
		a.records, w.records = append(a.records, r), append(w.records, r)
	}
	w.batch = producerBatch(from, sequences[to], in != nil, plain...)
	sequences[to] += w.batch.Count()
	return w
}

// producerBatch is what an idempotent or transactional producer sends now.
func producerBatch(from state.Producer, sequence int32, transactional bool, records ...protocol.Record) protocol.Batch {
	now := time.Now().Add(toPresent).UnixMilli()
	batch := protocol.NewBatch(now, records...)
	if transactional {
		batch = protocol.NewTransactionalBatch(from.ID, from.Epoch, now, records...)
	}
	const checksumAt, checkedFrom, producerAt, epochAt, sequenceAt = 17, 21, 43, 51, 53
	binary.BigEndian.PutUint64(batch[producerAt:], uint64(from.ID))
	binary.BigEndian.PutUint16(batch[epochAt:], uint16(from.Epoch))
	binary.BigEndian.PutUint32(batch[sequenceAt:], uint32(sequence))
	binary.BigEndian.PutUint32(batch[checksumAt:],
		crc32.Checksum(batch[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

// acknowledge takes note of the offset that the broker has answered a write with.
func (w *world) acknowledge(write *write, offset int64, duplicate bool) {
	w.counts[acknowledged]++
	if duplicate {
		w.counts[deduplicated]++
	}
	for i, r := range write.records {
		w.place(r, offset+int64(i))
	}
}

// place takes note of a record's offset, from an acknowledgement or a read.
func (w *world) place(r *record, offset int64) {
	w.promise(4, !r.refused, "%v is at offset %d, though it was refused, or lost with its box", r, offset)
	w.promise(3, r.Offset < 0 || r.Offset == offset, "%v was at offset %d, and is now at %d", r, r.Offset, offset)
	w.occupy(r.partition, offset, r)
	r.Offset = offset
}

func (w *world) occupy(p *partition, offset int64, r *record) {
	was, taken := p.at[offset]
	w.promise(2, !taken || was == r, "offset %d of %v held %v, and now holds %v", offset, p, was, r)
	p.at[offset] = r
	p.ends.raise(offset + 1)
}

// identify finds the record that a consumer has been given.
func (w *world) identify(p *partition, got protocol.Record) *record {
	var r *record
	if len(got.Headers) == 1 && len(got.Headers[0].Value) == 4 {
		if number := int(binary.BigEndian.Uint32(got.Headers[0].Value)); number < len(w.records) {
			r = w.records[number]
		}
	}
	same := r != nil && r.partition == p && bytes.Equal(got.Key, r.Key) && bytes.Equal(got.Value, r.Value) &&
		(got.Value == nil) == (r.Value == nil)
	w.promise(13, same, "offset %d of %v holds a record that nobody sent", got.Offset, p)
	return r
}

func isRetriable(err error) bool { return kerr.IsRetriable(kerr.ErrorForCode(protocol.ErrorCode(err))) }

func isFenced(err error) bool {
	return errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch)
}

// succeeded reports whether a sound request did. If it did not, its client has to be told to try again.
func (w *world) succeeded(what string, err error) bool {
	w.promise(4, err == nil || isRetriable(err), "%s got a definite error: %v", what, err)
	return err == nil
}
