package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/meter"
	"skerry/internal/broker"
	"skerry/internal/catalog"
	"skerry/protocol"
	"skerry/storage"
)

// producing is the state of one Produce request. This path allocates nothing.
type producing struct {
	request  protocol.ProduceParser
	response protocol.ProduceEncoder
	version  int16
	streamed bool
	now      int64

	whole       []byte             // the body, if it is all in memory
	transaction broker.Transaction // the last one seen, to save making its id again

	seq     storage.Seq // the commit that the reply waits for
	async   bool        // something was appended that it does not wait for
	refusal error
}

var errInvalidAcks = &protocol.Error{Code: kerr.InvalidRequiredAcks.Code}

func (s *session) produce(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	p, now := &s.producing, time.Now()
	p.version, p.streamed, p.now = header.Version, s.conn.Unread() > 0, s.Store.Clock().Stamp(now)
	p.seq, p.async, p.refusal = 0, false, nil
	s.throttleProduce(now, header, body)
	err := s.startProducing(header.CorrelationID, body)
	if err == nil {
		err = s.produceTopics(ctx)
	}
	if p.async {
		s.Store.CommitLater()
	}
	if err != nil {
		p.response = protocol.ProduceEncoder{}
		return errors.Join(fmt.Errorf("read a Produce request: %w", err), s.conn.ReplyAfter(p.seq, nil, 0))
	}
	s.reply = p.response.Finish(int32(s.client.Throttled.Milliseconds()))
	s.conn.Release()
	if p.request.Acks != 0 {
		return s.conn.ReplyAfter(p.seq, s.reply, meter.At(now))
	}
	// With no reply, a closed connection is the client's only sign of an error.
	if err = s.conn.ReplyAfter(p.seq, nil, 0); p.refusal != nil {
		return fmt.Errorf("a Produce request with acks=0 failed: %w", p.refusal)
	}
	return err
}

// startProducing waits for the memory of the reply, if the request is whole and so its width known.
func (s *session) startProducing(correlationID int32, body []byte) (err error) {
	p := &s.producing
	if p.streamed {
		err = p.request.StartStream(p.version, body, s.conn, s.conn.Unread())
	} else {
		p.whole, err = body, p.request.Start(p.version, body)
	}
	if bytes := p.request.ResponseBytes; err == nil && bytes > cap(s.reply) {
		if err = s.conn.Charge(bytes); err == nil {
			s.reply = slices.Grow(s.reply[:0], bytes)
		}
	}
	p.response.Start(s.reply[:0], correlationID, p.version, p.request.TopicCount)
	return err
}

func (s *session) produceTopics(ctx context.Context) error {
	p, denial := &s.producing, s.claimTransactionalID()
	for p.request.NextTopic() {
		topic, missing := (*catalog.Topic)(nil), denial
		if denial == nil {
			topic, missing = s.FindTopic(&s.client.Caller, writeTopic, p.request.TopicName, p.request.TopicID, p.version >= firstVersionWithTopicID)
		}
		p.response.Topic(p.request.TopicName, p.request.TopicID, p.request.PartitionCount)
		for {
			if err := s.awaitRest(); err != nil {
				return err
			}
			if !p.request.NextPartition() {
				break
			}
			p.response.Partition(s.producePartition(ctx, topic, missing))
		}
	}
	return p.request.Err()
}

// awaitRest comes before a streamed request is read on, which takes as long as its client likes.
func (s *session) awaitRest() error {
	if !s.producing.streamed {
		return nil
	}
	s.conn.ReleaseBuffer()
	return s.conn.Reserve(s.producing.response.Cap())
}

// forget keeps an idle connection from holding on to a buffer that the pool has dropped.
func (p *producing) forget() {
	p.whole = nil
	p.request.Reset()
}

func (s *session) producePartition(ctx context.Context, topic *catalog.Topic, missing error) protocol.ProduceResult {
	p := &s.producing
	write := broker.Write{Topic: topic, Partition: p.request.Partition, ProduceVersion: p.version, Now: p.now}
	if p.request.HasTransactionalID {
		write.Transaction = &p.transaction
	}
	log, err := topic.Partition(write.Partition), missing
	if log != nil {
		write.Records, err = s.readRecords(topic)
	}
	var stored broker.Appended
	if err == nil {
		stored, err = s.Append(ctx, &s.client.Caller, &write)
	}
	p.seq, p.async = max(p.seq, stored.Seq), p.async || stored.Async
	if err == nil {
		return protocol.ProduceResult{
			Partition: write.Partition, BaseOffset: stored.Offset, LogAppendTime: stored.LogAppendTime,
			LogStartOffset: stored.LogStart,
		}
	}

	if stored.Transactional {
		err = transactionRefusal(p.version, err)
	}
	p.refusal = err
	result := protocol.ProduceResult{Partition: write.Partition, BaseOffset: -1, LogAppendTime: -1, LogStartOffset: -1}
	if log != nil && reportsLogStart(err, stored.Transactional) {
		result.LogStartOffset = log.Bounds().Start
	}
	s.noteRefusal(err)
	if p.version < firstProduceWithStorageError {
		err = withoutStorageError(err)
	}
	s.traffic.answered(kmsg.Produce, protocol.ErrorCode(err))
	result.Err = err
	return result
}

// reportsLogStart picks the refusals to which Kafka adds the log's start offset.
// A producer uses it to tell whether its earlier records have expired or been lost.
func reportsLogStart(err error, transactional bool) bool {
	switch protocol.ErrorCode(err) {
	case kerr.OutOfOrderSequenceNumber.Code, kerr.InvalidRecord.Code, kerr.InvalidTimestamp.Code:
		return true
	case kerr.InvalidProducerEpoch.Code, kerr.InvalidTxnState.Code:
		return !transactional // from the log, and not from the coordinator
	default:
		return false
	}
}

// readRecords reads the current partition's records, unless it can refuse them unread.
func (s *session) readRecords(topic *catalog.Topic) ([]byte, error) {
	p := &s.producing
	if acks := p.request.Acks; acks < -1 || acks > 1 {
		return nil, errInvalidAcks
	}
	if !p.streamed {
		return p.request.Records(nil)
	}
	size := p.request.RecordBytes
	if err := broker.CheckUnread(topic, size); err != nil {
		return nil, err
	}
	if size > s.conn.MaxBorrow() {
		return nil, protocol.Errorf(kerr.MessageTooLarge,
			"a batch of %d bytes is more than the %d that the broker's memory_limit allows", size, s.conn.MaxBorrow())
	}
	buf, err := s.conn.Borrow(size)
	if err != nil {
		return nil, err
	}
	return p.request.Records(buf)
}
