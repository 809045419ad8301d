package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// Transactors is a transactional producer for each partition of a topic. They
// follow KIP-890, as current clients do: a transaction is a Produce and an EndTxn.
type Transactors struct {
	topic Topic
	all   []*transactor
}

type transactor struct {
	*client
	produce kmsg.ProduceRequest
	end     kmsg.EndTxnRequest // holds the producer's id and epoch
	batch   []byte
}

// ConnectTransactors returns once every producer has its id. Their connections end with ctx.
func ConnectTransactors(ctx context.Context, topic Topic, valueBytes int) (*Transactors, error) {
	ts := &Transactors{topic: topic}
	for partition := range int32(topic.Partitions) {
		c, err := dial(ctx, topic.Addr)
		if err == nil {
			t := newTransactor(c, topic, partition, valueBytes)
			ts.all = append(ts.all, t)
			err = t.init(ctx)
		}
		if err != nil {
			ts.Close()
			return nil, fmt.Errorf("start a transactional producer: %w", err)
		}
	}
	return ts, nil
}

func newTransactor(c *client, topic Topic, partition int32, valueBytes int) *transactor {
	id, batch := fmt.Sprint(topic.Name, "-", partition), newBatch(1, valueBytes)
	batch[batchFlagsAt] |= transactionalFlag
	binary.BigEndian.PutUint32(batch[batchSequenceAt:], 0) // each transaction has a new epoch
	return &transactor{
		client: c, batch: batch,
		produce: kmsg.ProduceRequest{
			Version: produceVersion, TransactionID: &id, Acks: -1, TimeoutMillis: int32(stallTimeout.Milliseconds()),
			Topics: []kmsg.ProduceRequestTopic{
				{
					TopicID: topic.ID, Partitions: []kmsg.ProduceRequestTopicPartition{
						{Partition: partition, Records: batch},
					},
				},
			},
		},
		end: kmsg.EndTxnRequest{Version: 5, TransactionalID: id, Commit: true},
	}
}

// Close closes the connections.
func (ts *Transactors) Close() {
	for _, t := range ts.all {
		t.close()
	}
}

// Run has each producer commit one-record transactions, one after another.
func (ts *Transactors) Run(duration time.Duration) (*Receipt, error) {
	receipt := &Receipt{Topic: ts.topic, spans: make([]span, len(ts.all)), transactional: true}
	var group errgroup.Group
	start := time.Now()
	for i, t := range ts.all {
		group.Go(func() (err error) {
			for err == nil && time.Since(start) < duration {
				err = t.transact(&receipt.spans[i])
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("transact on %s: %w", ts.topic.Name, err)
	}
	receipt.Elapsed = time.Since(start)
	for _, s := range receipt.spans {
		receipt.Records += s.records / 2 // the others are markers
	}
	return receipt, nil
}

// init waits for a coordinator that is still being created.
func (t *transactor) init(ctx context.Context) error {
	id := t.end.TransactionalID
	find := kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: id, CoordinatorType: 1}
	req := kmsg.InitProducerIDRequest{
		Version: 5, TransactionalID: &id, TransactionTimeoutMillis: int32(stallTimeout.Milliseconds()), ProducerID: -1,
		ProducerEpoch: -1,
	}
	for deadline := time.Now().Add(stallTimeout); ; {
		var resp kmsg.InitProducerIDResponse
		if err := t.call(&find, new(kmsg.FindCoordinatorResponse)); err != nil {
			return err
		}
		if err := t.call(&req, &resp); err != nil {
			return err
		}
		t.end.ProducerID, t.end.ProducerEpoch = resp.ProducerID, resp.ProducerEpoch
		if err := kerr.ErrorForCode(resp.ErrorCode); !kerr.IsRetriable(err) || time.Now().After(deadline) {
			return err
		}
		if err := Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

func (t *transactor) transact(acknowledged *span) error {
	binary.BigEndian.PutUint64(t.batch[batchProducerAt:], uint64(t.end.ProducerID))
	binary.BigEndian.PutUint16(t.batch[batchEpochAt:], uint16(t.end.ProducerEpoch))
	checksum := crc32.Checksum(t.batch[batchCheckedAt:], castagnoli)
	binary.BigEndian.PutUint32(t.batch[batchChecksumAt:], checksum)

	var produced kmsg.ProduceResponse
	err := t.retryWhileBusy(&t.produce, &produced, func() int16 {
		if len(produced.Topics) != 1 || len(produced.Topics[0].Partitions) != 1 {
			return kerr.UnknownServerError.Code
		}
		return produced.Topics[0].Partitions[0].ErrorCode
	})
	if err != nil {
		return err
	}
	var ended kmsg.EndTxnResponse
	if err := t.retryWhileBusy(&t.end, &ended, func() int16 { return ended.ErrorCode }); err != nil {
		return err
	}
	t.end.ProducerID, t.end.ProducerEpoch = ended.ProducerID, ended.ProducerEpoch
	offset := produced.Topics[0].Partitions[0].BaseOffset
	acknowledged.add(offset, 1, checksum)
	acknowledged.add(offset+1, 1, commitMarker)
	return nil
}

// retryWhileBusy repeats a request, without the pause that a client would make, while
// the broker is still busy with the last transaction.
func (t *transactor) retryWhileBusy(req kmsg.Request, resp kmsg.Response, code func() int16) error {
	for deadline := time.Now().Add(stallTimeout); ; {
		if err := t.call(req, resp); err != nil {
			return err
		}
		if code() != kerr.ConcurrentTransactions.Code || time.Now().After(deadline) {
			return kerr.ErrorForCode(code())
		}
	}
}
