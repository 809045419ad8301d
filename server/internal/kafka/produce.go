package kafka

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/clock"
	"skerry/internal/base/meter"
	"skerry/internal/catalog"
	"skerry/internal/coordinator/share"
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

	whole           []byte // the body, if it is all in memory
	transactionalID string // the last one seen, to save making it again

	seq     storage.Seq // the commit that the reply waits for
	async   bool        // something was appended that it does not wait for
	refusal error
}

var errInvalidAcks = &protocol.Error{Code: kerr.InvalidRequiredAcks.Code}

func (s *session) produce(header protocol.RequestHeader, body []byte) error {
	p, now := &s.producing, time.Now()
	p.version, p.streamed, p.now = header.Version, s.conn.Unread() > 0, s.Store.Clock().Stamp(now)
	p.seq, p.async, p.refusal = 0, false, nil
	s.client.throttled = s.throttleProduce(now, header, body)
	err := s.startProducing(header.CorrelationID, body)
	if err == nil {
		err = s.produceTopics()
	}
	if p.async {
		s.Store.CommitLater()
	}
	if err != nil {
		p.response = protocol.ProduceEncoder{}
		return errors.Join(fmt.Errorf("read a Produce request: %w", err), s.conn.ReplyAfter(p.seq, nil, 0))
	}
	s.reply = p.response.Finish(int32(s.client.throttled.Milliseconds()))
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

func (s *session) produceTopics() error {
	p, denial := &s.producing, s.claimTransactionalID()
	for p.request.NextTopic() {
		topic, missing := (*catalog.Topic)(nil), denial
		if denial == nil {
			topic, missing = s.findTopicFor(writeTopic, p.request.TopicName, p.request.TopicID, p.version >= firstVersionWithTopicID)
		}
		p.response.Topic(p.request.TopicName, p.request.TopicID, p.request.PartitionCount)
		for {
			if err := s.awaitRest(); err != nil {
				return err
			}
			if !p.request.NextPartition() {
				break
			}
			p.response.Partition(s.producePartition(topic, missing))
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

func (s *session) producePartition(topic *catalog.Topic, missing error) protocol.ProduceResult {
	p := &s.producing
	result := protocol.ProduceResult{Partition: p.request.Partition, BaseOffset: -1, LogAppendTime: -1, LogStartOffset: -1, Err: missing}
	log := topic.Partition(p.request.Partition)
	var batch protocol.Batch
	var stored storage.Appended
	if log != nil {
		batch, result.Err = s.admit(topic)
	}
	if result.Err == nil && batch.IsScheduled() {
		result.Err = s.Shares.ExpectScheduled(share.Partition{TopicID: topic.ID, Index: result.Partition}, batch)
	}
	switch {
	case result.Err != nil:
	case batch.IsTransactional():
		stored, result.Err = s.appendInTransaction(topic, log, batch)
	default:
		stored, result.Err = log.Append(batch, p.now)
	}
	if result.Err != nil {
		p.refusal = result.Err
		if log != nil && reportsLogStart(result.Err, batch) {
			result.LogStartOffset = log.Bounds().Start
		}
		s.noteRefusal(result.Err)
		if p.version < firstProduceWithStorageError {
			result.Err = withoutStorageError(result.Err)
		}
		s.traffic.answered(kmsg.Produce, protocol.ErrorCode(result.Err))
		return result
	}

	if !stored.Duplicate {
		s.traffic.produced(batch)
	}
	if batch.IsScheduled() && !stored.Duplicate {
		s.Shares.Scheduled(share.Partition{TopicID: topic.ID, Index: result.Partition}, batch)
	}
	if topic.Async {
		p.async = true
	} else {
		p.seq = max(p.seq, stored.Seq)
	}
	result.BaseOffset, result.LogStartOffset = stored.Offset, stored.LogStart
	if topic.Rules.LogAppendTime || stored.Duplicate {
		result.LogAppendTime = stored.Timestamp
	}
	return result
}

// reportsLogStart picks the refusals to which Kafka adds the log's start offset.
// A producer uses it to tell whether its earlier records have expired or been lost.
func reportsLogStart(err error, batch protocol.Batch) bool {
	switch protocol.ErrorCode(err) {
	case kerr.OutOfOrderSequenceNumber.Code, kerr.InvalidRecord.Code, kerr.InvalidTimestamp.Code:
		return true
	case kerr.InvalidProducerEpoch.Code, kerr.InvalidTxnState.Code:
		return batch != nil && !batch.IsTransactional() // from the log, and not from the coordinator
	default:
		return false
	}
}

// admit reads the current partition's records, unless it can refuse them unread, and validates them.
func (s *session) admit(topic *catalog.Topic) (protocol.Batch, error) {
	p := &s.producing
	size := p.request.RecordBytes
	switch acks := p.request.Acks; {
	case acks < -1 || acks > 1:
		return nil, errInvalidAcks
	case topic.Internal:
		return nil, protocol.Errorf(kerr.InvalidTopicException, "only the broker writes to %s", topic.Name)
	}
	var buf []byte
	if p.streamed {
		err := topic.Rules.CheckSize(size)
		if err == nil && size > s.conn.MaxBorrow() {
			err = protocol.Errorf(kerr.MessageTooLarge, "a batch of %d bytes is more than the %d that the broker's memory_limit allows", size, s.conn.MaxBorrow())
		}
		if err == nil {
			buf, err = s.conn.Borrow(size)
		}
		if err != nil {
			return nil, err
		}
	}
	records, err := p.request.Records(buf)
	if err != nil {
		return nil, err
	}
	batch, err := topic.Rules.Admit(records, p.version, p.now)
	if err != nil && protocol.ErrorCode(err) == kerr.InvalidTimestamp.Code {
		batch, err = lenient(topic.Rules, s.Store.Clock()).Admit(records, p.version, p.now)
	}
	switch {
	case err != nil:
		return nil, err
	case int64(len(batch)) > topic.Log.SegmentBytes:
		return nil, protocol.Errorf(kerr.RecordListTooLarge, "a batch of %d bytes is larger than the topic's segment.bytes", len(batch))
	}
	return batch, nil
}

// lenient returns rules that blame no producer for the faults of the broker's clock.
func lenient(rules protocol.Rules, c *clock.Clock) *protocol.Rules {
	rules.MaxMillisBefore, rules.MaxMillisAfter = c.Widen(rules.MaxMillisBefore, rules.MaxMillisAfter)
	return &rules
}
