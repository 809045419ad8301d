package produce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/meter"
	"skerry/internal/broker"
	"skerry/internal/catalog"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
	"skerry/storage"
)

// requestState is the state of one Produce request. This path allocates nothing.
type requestState struct {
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

// Serve appends the batches of a Produce request, and queues the response to leave once they are durable.
// If the request is streamed, body is only its start.
func (h *Handler) Serve(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	err := h.produce(ctx, header, body)
	h.current.forget()
	return err
}

func (h *Handler) produce(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	p, now := &h.current, time.Now()
	p.version, p.streamed, p.now = header.Version, h.conn.Unread() > 0, h.state.Store.Clock().Stamp(now)
	p.seq, p.async, p.refusal = 0, false, nil
	h.throttleProduce(now, header, body)
	err := h.startProducing(header.CorrelationID, body)
	if err == nil {
		err = h.produceTopics(ctx)
	}
	if p.async {
		h.state.Store.CommitLater()
	}
	if err != nil {
		p.response = protocol.ProduceEncoder{}
		return errors.Join(fmt.Errorf("read a Produce request: %w", err), h.conn.ReplyAfter(p.seq, nil, 0))
	}
	h.client.Reply = p.response.Finish(int32(h.client.Throttled.Milliseconds()))
	h.conn.Release()
	if p.request.Acks != 0 {
		return h.conn.ReplyAfter(p.seq, h.client.Reply, meter.At(now))
	}
	// With no reply, a closed connection is the client's only sign of an error.
	err = h.conn.ReplyAfter(p.seq, nil, 0)
	if p.refusal != nil {
		return fmt.Errorf("a Produce request with acks=0 failed: %w", p.refusal)
	}
	return err
}

// startProducing begins parsing. If the request is whole, the response's size is known, and it waits for that memory.
func (h *Handler) startProducing(correlationID int32, body []byte) (err error) {
	p := &h.current
	if p.streamed {
		err = p.request.StartStream(p.version, body, h.conn, h.conn.Unread())
	} else {
		p.whole, err = body, p.request.Start(p.version, body)
	}
	if bytes := p.request.ResponseBytes; err == nil && bytes > cap(h.client.Reply) {
		if err = h.conn.Charge(bytes); err == nil {
			h.client.Reply = slices.Grow(h.client.Reply[:0], bytes)
		}
	}
	p.response.Start(h.client.Reply[:0], correlationID, p.version, p.request.TopicCount)
	return err
}

func (h *Handler) produceTopics(ctx context.Context) error {
	p, denial := &h.current, h.claimTransactionalID()
	for p.request.NextTopic() {
		topic, missing := (*catalog.Topic)(nil), denial
		if denial == nil {
			topic, missing = h.client.FindTopic(api.WriteTopic, p.request.TopicName, p.request.TopicID,
				p.version >= api.FirstVersionWithTopicID)
		}
		p.response.Topic(p.request.TopicName, p.request.TopicID, p.request.PartitionCount)
		for {
			if err := h.awaitRest(); err != nil {
				return err
			}
			if !p.request.NextPartition() {
				break
			}
			p.response.Partition(h.producePartition(ctx, topic, missing))
		}
	}
	return p.request.Err()
}

// awaitRest prepares to read more of a streamed request, which takes as long as the client likes. It returns the
// borrowed buffer, and counts the response so far as an unsent reply.
func (h *Handler) awaitRest() error {
	if !h.current.streamed {
		return nil
	}
	h.conn.ReleaseBuffer()
	return h.conn.Reserve(h.current.response.Cap())
}

// forget drops the references to the request, so that an idle connection does not pin a pooled buffer.
func (p *requestState) forget() {
	p.whole = nil
	p.request.Reset()
}

func (h *Handler) producePartition(ctx context.Context, topic *catalog.Topic, missing error) protocol.ProduceResult {
	p := &h.current
	write := broker.Write{Topic: topic, Partition: p.request.Partition, ProduceVersion: p.version, Now: p.now}
	if p.request.HasTransactionalID {
		write.Transaction = &p.transaction
	}
	log, err := topic.Partition(write.Partition), missing
	if log != nil {
		write.Records, err = h.readRecords(topic)
	}
	var stored broker.Appended
	if err == nil {
		stored, err = h.state.Append(ctx, &h.client.Caller, &write)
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
	err = h.client.RefusePartition(err, p.version)
	h.client.CountError(protocol.ErrorCode(err))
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
func (h *Handler) readRecords(topic *catalog.Topic) ([]byte, error) {
	p := &h.current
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
	if size > h.conn.MaxBorrow() {
		return nil, protocol.Errorf(kerr.MessageTooLarge,
			"a batch of %d bytes is more than the %d that the broker's memory_limit allows", size, h.conn.MaxBorrow())
	}
	buf, err := h.conn.Borrow(size)
	if err != nil {
		return nil, err
	}
	return p.request.Records(buf)
}

const (
	// headerBytes is the size of a request header without its client id.
	headerBytes          = 10
	firstFlexibleProduce = 9
)

// throttleProduce counts a whole request, before any of a streamed one is read.
func (h *Handler) throttleProduce(now time.Time, header protocol.RequestHeader, body []byte) {
	bytes := headerBytes + len(header.ClientID) + len(body) + h.conn.Unread()
	if header.Version >= firstFlexibleProduce {
		bytes++ // the header's tags
	}
	h.state.ChargeProduce(&h.client.Caller, now, bytes)
}
