package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/auth/quota"
	"skerry/internal/catalog"
	"skerry/internal/coordinator/share"
	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
	"skerry/storage"
)

// A Write is one batch for one partition.
type Write struct {
	// Topic is the result of [State.FindTopic]. If it is nil, Append looks up TopicName, and may create the topic.
	Topic     *catalog.Topic
	TopicName string
	Partition int32
	// Records is one record batch as the client sent it. Append may change it in place, and does not retain it.
	Records []byte
	// ProduceVersion is the version of Kafka's Produce API whose rules apply. Zero means the latest.
	ProduceVersion int16
	// Now is a stamp of the store's clock.
	Now int64
	// Transaction is nil unless the client has named a transactional id.
	Transaction *Transaction

	// change, if set, takes the batch in place of the log, so that the batch is stored atomically with other records.
	change *storage.Change
}

// A Transaction is what a client says about the transaction that its batches belong to.
type Transaction struct {
	ID   string
	Flow state.Flow
	// Partitions lists the other partitions that the same request writes to, so that one record can add them all
	// to the transaction.
	Partitions func() []state.Partition
}

// Appended is the outcome of [State.Append]. Seq and Transactional are meaningful even after an error.
type Appended struct {
	Offset, LogStart int64
	// LogAppendTime is the time that the broker gave the batch, or -1 if the producer's timestamps stand.
	LogAppendTime int64
	// Seq is the commit that must be durable before the client gets an answer. It is 0 if there is none to wait for.
	Seq storage.Seq
	// Async means that the topic acknowledges before the batch is durable.
	// The door must call the store's CommitLater once it has appended the whole request.
	Async bool
	// Transactional means that the batch was valid, and went to the transaction coordinator.
	Transactional bool
}

var errNoTransactionalID = &protocol.Error{Code: kerr.TransactionalIDAuthorizationFailed.Code}

// Append applies every rule for accepting a batch, and stores the batch. It does not wait for the disk, unless it
// creates the topic, and it allocates nothing for a batch that it stores as sent.
func (s *State) Append(ctx context.Context, c *Caller, w *Write) (result Appended, err error) {
	s.chargeBatch(c, len(w.Records))
	topic := w.Topic
	if topic == nil {
		topic, err = s.findOrCreate(ctx, c, w.TopicName)
	} else {
		err = c.NeedCached(writeTopic, topic.Name)
	}
	if err != nil {
		return result, err
	}
	log := topic.Partition(w.Partition)
	if log == nil {
		return result, errUnknownPartition
	}
	batch, err := s.validate(c, topic, w)
	if err != nil {
		return result, err
	}
	queue := share.Partition{TopicID: topic.ID, Index: w.Partition}
	if batch.IsScheduled() {
		if err := s.Shares.ExpectScheduled(queue, batch); err != nil {
			return result, err
		}
	}

	var stored storage.Appended
	result.Transactional = batch.IsTransactional()
	switch {
	case result.Transactional:
		// An async topic waits too, or a power cut could take a part of a transaction that goes on to commit.
		stored, result.Seq, err = s.appendInTransaction(c, w, topic, batch)
	case w.change != nil:
		w.change.Append(log, batch)
	default:
		stored, err = log.Append(batch, w.Now)
	}
	if err != nil {
		return result, err
	}

	if !stored.Duplicate && !c.isBroker {
		s.node.meters.records.Add(uint64(batch.Count()))
		s.node.meters.bytes.Add(uint64(len(batch)))
		if batch.IsScheduled() {
			s.Shares.Scheduled(queue, batch)
		}
	}
	result.Offset, result.LogStart, result.LogAppendTime, result.Async = stored.Offset, stored.LogStart, -1, topic.Async
	if !topic.Async || c.isBroker {
		result.Seq = max(result.Seq, stored.Seq)
	}
	if topic.Rules.LogAppendTime || stored.Duplicate {
		result.LogAppendTime = stored.Timestamp
	}
	return result, nil
}

// appendAsBroker is how forwarding stores the records that an upstream has refused.
func (s *State) appendAsBroker(topic *catalog.Topic, partition int32, batch protocol.Batch) (storage.Seq, error) {
	w := Write{Topic: topic, Partition: partition, Records: batch, Now: s.Store.Clock().Now()}
	result, err := s.Append(context.Background(), &Caller{isBroker: true}, &w)
	return result.Seq, err
}

// stageAsBroker is how a share group stores dead letters, in the change that finishes their records.
func (s *State) stageAsBroker(
	change *storage.Change, topic *catalog.Topic, partition int32, batch protocol.Batch,
) error {
	w := Write{Topic: topic, Partition: partition, Records: batch, change: change}
	_, err := s.Append(context.Background(), &Caller{isBroker: true}, &w)
	return err
}

// ChargeProduce counts a whole request against the caller's quota, before a door reads or appends its batches.
// Append charges only for the bytes that no such call has covered.
func (s *State) ChargeProduce(c *Caller, now time.Time, bytes int) {
	c.prepaid = bytes
	c.Throttled = s.Quotas.Throttle(quota.Produce).For(c.Principal, c.ID).Spend(now, bytes)
}

func (s *State) chargeBatch(c *Caller, bytes int) {
	if bytes > c.prepaid && !c.isBroker {
		s.ChargeProduce(c, time.Now(), bytes)
	}
	c.prepaid -= bytes
}

// CheckUnread returns the error that Append would give a batch for its size or its topic alone.
// A door that streams its requests calls it first, so as not to read a batch that will be refused.
func CheckUnread(topic *catalog.Topic, batchBytes int) error {
	if topic.Internal {
		return internalTopicError(topic)
	}
	return topic.Rules.CheckSize(batchBytes)
}

func internalTopicError(topic *catalog.Topic) error {
	return protocol.Errorf(kerr.InvalidTopicException, "only the broker writes to %s", topic.Name)
}

// validate applies the topic's rules, and returns the batch to store.
func (s *State) validate(c *Caller, topic *catalog.Topic, w *Write) (protocol.Batch, error) {
	if topic.Internal {
		return nil, internalTopicError(topic)
	}
	// The broker's own batches are copies of records that it has already accepted, and are stored as they are.
	// Refusing one would stall its queue or its forwarding, and marking it would delay or expire the copy again.
	if c.isBroker {
		return w.Records, nil
	}
	version := cmp.Or(w.ProduceVersion, protocol.MaxProduceVersion)
	batch, err := topic.Rules.Admit(w.Records, version, w.Now)
	if err != nil && protocol.ErrorCode(err) == kerr.InvalidTimestamp.Code {
		// The producer is not blamed for an error that the broker's own clock may have.
		rules := topic.Rules
		rules.MaxMillisBefore, rules.MaxMillisAfter = s.Store.Clock().Widen(rules.MaxMillisBefore, rules.MaxMillisAfter)
		batch, err = rules.Admit(w.Records, version, w.Now)
	}
	if err == nil && int64(len(batch)) > topic.Log.SegmentBytes {
		return nil, protocol.Errorf(kerr.RecordListTooLarge,
			"a batch of %d bytes is larger than the topic's segment.bytes", len(batch))
	}
	return batch, err
}

// appendInTransaction stores a batch if its producer's open transaction covers the partition.
func (s *State) appendInTransaction(
	c *Caller, w *Write, topic *catalog.Topic, batch protocol.Batch,
) (stored storage.Appended, seq storage.Seq, err error) {
	t, log := w.Transaction, topic.Partition(w.Partition)
	if t == nil {
		return stored, 0, errNoTransactionalID
	}
	if err := c.NeedCached(writeTransaction, t.ID); err != nil {
		return stored, 0, err
	}
	producer := state.Producer{ID: batch.ProducerID(), Epoch: batch.ProducerEpoch()}
	from := state.Claim{ID: t.ID, Producer: producer, Flow: t.Flow}
	to := state.Partition{Topic: topic.Name, Index: w.Partition}
	seq, err = s.Transactions.Write(from, to, t.Partitions, func() (_ storage.Seq, err error) {
		// In this flow every transaction starts at sequence 0, so a later batch cannot overtake a failed first one.
		if t.Flow == state.Implicit && batch.BaseSequence() != 0 && !log.KnowsProducer(producer.ID) {
			return 0, protocol.Errorf(kerr.OutOfOrderSequenceNumber,
				"producer %d sent sequence %d, but the next is 0", producer.ID, batch.BaseSequence())
		}
		stored, err = log.Append(batch, w.Now)
		return stored.Seq, err
	})
	return stored, seq, err
}
