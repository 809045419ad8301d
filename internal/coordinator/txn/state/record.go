package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Producer is one incarnation of a transactional id's client.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer is the Producer of a request or an answer that names none.
var NoProducer = Producer{ID: -1, Epoch: -1}

// A Partition is one that a transaction may write to.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) compare(other Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Index, other.Index))
}

// A Phase is how far an id's latest transaction has come.
type Phase = kmsg.TransactionState

// The phases. Kafka's "prepare" phases never occur,
// because the markers are stored together with the outcome.
const (
	Empty     = kmsg.TransactionStateEmpty
	Ongoing   = kmsg.TransactionStateOngoing
	Committed = kmsg.TransactionStateCompleteCommit
	Aborted   = kmsg.TransactionStateCompleteAbort
	Forgotten = kmsg.TransactionStateDead // stored as a tombstone
)

// A Record is the whole state of a transactional id.
type Record struct {
	ID       string
	Producer Producer
	// Previous is the producer that Producer replaced. It may have missed the answer, and may still catch up.
	Previous      Producer
	Phase         Phase
	Flow          Flow
	TimeoutMillis int32
	// Partitions are sorted, and never changed in place.
	Partitions           []Partition
	StartedAt, UpdatedAt int64 // Unix milliseconds
}

// Includes reports whether the open transaction may write to a partition.
func (r *Record) Includes(p Partition) bool {
	_, found := slices.BinarySearchFunc(r.Partitions, p, Partition.compare)
	return found
}

// Topics returns the partitions by topic.
func (r *Record) Topics() (topics []kmsg.TxnMetadataValueTopic) {
	for i, p := range r.Partitions {
		if i == 0 || r.Partitions[i-1].Topic != p.Topic {
			topics = append(topics, kmsg.TxnMetadataValueTopic{Topic: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
	return topics
}

const (
	valueVersion = 1
	// previousEpochTag is a tagged field of our own, which Kafka's readers skip. Without it, a producer whose answer
	// was lost in a crash would be fenced.
	previousEpochTag = 10_000
)

// Encode returns the record in the format of Kafka's __transaction_state.
func (r *Record) Encode() (key, value []byte) {
	const fixedFields = 96
	k := kmsg.TxnMetadataKey{TransactionalID: r.ID}
	key = k.AppendTo(make([]byte, 0, fixedFields+len(r.ID)))
	if r.Phase == Forgotten {
		return key, nil
	}
	v := kmsg.NewTxnMetadataValue()
	v.Version, v.State, v.ClientTransactionVersion = valueVersion, r.Phase, int16(r.Flow)
	v.ProducerID, v.ProducerEpoch, v.PreviousProducerID = r.Producer.ID, r.Producer.Epoch, r.Previous.ID
	v.TimeoutMillis, v.StartTimestamp, v.LastUpdateTimestamp = r.TimeoutMillis, r.StartedAt, r.UpdatedAt
	v.Topics = r.Topics()
	if r.Previous != NoProducer {
		v.UnknownTags.Set(previousEpochTag, kbin.AppendInt16(nil, r.Previous.Epoch))
	}
	return key, v.AppendTo(key[len(key):])
}

// Decode is the inverse of Encode.
func Decode(key, value []byte) (*Record, error) {
	var k kmsg.TxnMetadataKey
	if err := k.ReadFrom(key); err != nil {
		return nil, fmt.Errorf("transaction key: %w", err)
	}
	if value == nil {
		return &Record{ID: k.TransactionalID, Phase: Forgotten}, nil
	}
	var v kmsg.TxnMetadataValue
	if err := v.ReadFrom(value); err != nil {
		return nil, fmt.Errorf("transaction value: %w", err)
	}
	r := &Record{
		ID: k.TransactionalID, Producer: Producer{v.ProducerID, v.ProducerEpoch}, Previous: NoProducer,
		Phase: v.State, Flow: Flow(v.ClientTransactionVersion),
		TimeoutMillis: v.TimeoutMillis, StartedAt: v.StartTimestamp, UpdatedAt: v.LastUpdateTimestamp,
	}
	v.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == previousEpochTag {
			r.Previous = Producer{v.PreviousProducerID, (&kbin.Reader{Src: field}).Int16()}
		}
	})
	for _, t := range v.Topics {
		for _, index := range t.Partitions {
			r.Partitions = append(r.Partitions, Partition{t.Topic, index})
		}
	}
	return r, nil
}
