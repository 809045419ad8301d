package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// The methods in this file send batches that differ from each other, which a Generator cannot.

type partitionBatch = kmsg.ProduceRequestTopicPartition

// A filler records in one receipt what the broker has acknowledged on all its connections.
type filler struct {
	mu      sync.Mutex
	receipt *Receipt
}

// fill sends a number of requests, each with the batches that next returns. They are in order only on a single
// connection.
func (t Topic) fill(
	ctx context.Context, connections, requests int, next func(c *client, request int) ([]partitionBatch, error),
) (*Receipt, error) {
	f := &filler{receipt: &Receipt{Topic: t, spans: make([]span, t.Partitions)}}
	group, ctx := errgroup.WithContext(ctx)
	for first := range min(connections, requests) {
		group.Go(func() error {
			c, err := dial(ctx, t.Addr)
			if err != nil {
				return err
			}
			defer c.close()
			for request := first; request < requests; request += connections {
				batches, err := next(c, request)
				if err != nil {
					return err
				}
				if err := f.send(c, batches); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("produce to %s: %w", t.Name, err)
	}
	return f.receipt, nil
}

func (f *filler) send(c *client, batches []partitionBatch) error {
	req := kmsg.ProduceRequest{Version: produceVersion, Acks: -1, TimeoutMillis: int32(stallTimeout.Milliseconds())}
	req.Topics = append(req.Topics, kmsg.ProduceRequestTopic{TopicID: f.receipt.Topic.ID, Partitions: batches})
	var resp kmsg.ProduceResponse
	if err := c.call(&req, &resp); err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != len(batches) {
		return errors.New("a reply does not match its request's topic and partitions")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, p := range resp.Topics[0].Partitions {
		if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
			return fmt.Errorf("partition %d: %w", p.Partition, err)
		}
		batch := batches[i].Records
		records := int64(binary.BigEndian.Uint32(batch[batchCountAt:]))
		checksum := binary.BigEndian.Uint32(batch[batchChecksumAt:])
		f.receipt.spans[batches[i].Partition].add(p.BaseOffset, records, checksum)
		f.receipt.Records += records
		f.receipt.Bytes += int64(len(batch))
	}
	f.receipt.Requests++
	return nil
}

// Touch writes one record to each of the given number of partitions, starting with the first.
func (t Topic) Touch(ctx context.Context, partitions, valueBytes int) (*Receipt, error) {
	const connections, perRequest = 4, 250
	requests := slices.Collect(slices.Chunk(t.indexes()[:partitions], perRequest))
	return t.fill(ctx, connections, len(requests), func(_ *client, request int) (batches []partitionBatch, _ error) {
		for _, partition := range requests[request] {
			batches = append(batches, partitionBatch{Partition: partition, Records: newBatch(1, valueBytes)})
		}
		return batches, nil
	})
}

// ProduceOnceEach has a number of idempotent producers each get an id and write one record. They are assigned to
// partitions round-robin.
func (t Topic) ProduceOnceEach(ctx context.Context, producers, valueBytes int) (*Receipt, error) {
	const connections = 64
	return t.fill(ctx, connections, producers, func(c *client, producer int) ([]partitionBatch, error) {
		var resp kmsg.InitProducerIDResponse
		err := c.call(&kmsg.InitProducerIDRequest{Version: 5, ProducerID: -1, ProducerEpoch: -1}, &resp)
		if err != nil {
			return nil, err
		}
		batch := newBatch(1, valueBytes)
		binary.BigEndian.PutUint64(batch[batchProducerAt:], uint64(resp.ProducerID))
		binary.BigEndian.PutUint16(batch[batchEpochAt:], uint16(resp.ProducerEpoch))
		binary.BigEndian.PutUint32(batch[batchSequenceAt:], 0)
		setChecksum(batch)
		partition := int32(producer % t.Partitions)
		return []partitionBatch{{Partition: partition, Records: batch}}, kerr.ErrorForCode(resp.ErrorCode)
	})
}

// WriteKeys writes a number of keys to the first partition, once each. Every call writes the same keys.
func (t Topic) WriteKeys(ctx context.Context, keys, valueBytes int) (*Receipt, error) {
	const connections, perBatch = 4, 5000
	return t.fill(ctx, connections, (keys+perBatch-1)/perBatch, func(_ *client, request int) ([]partitionBatch, error) {
		first := request * perBatch
		values := randomBytes(perBatch * valueBytes)
		batch := encodeBatch(min(perBatch, keys-first), nil, func(i int) kmsg.Record {
			key := binary.BigEndian.AppendUint64(nil, uint64(first+i))
			return kmsg.Record{Key: key, Value: values[i*valueBytes:][:valueBytes]}
		})
		return []partitionBatch{{Records: batch}}, nil
	})
}

// CompressedBatch makes one zstd batch of equal records, which is a few hundred times smaller than they are.
func CompressedBatch(records, valueBytes int, headers ...kmsg.Header) ([]byte, error) {
	compressor, err := zstd.NewWriter(nil, zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer compressor.Close()
	record := kmsg.Record{Value: bytes.Repeat([]byte{'x'}, valueBytes), Headers: headers}
	return encodeBatch(records, compressor, func(int) kmsg.Record { return record }), nil
}

// Send writes one batch to the first partition.
func (t Topic) Send(ctx context.Context, batch []byte) (*Receipt, error) {
	return t.fill(ctx, 1, 1, func(*client, int) ([]partitionBatch, error) {
		return []partitionBatch{{Records: batch}}, nil
	})
}

// Join adds a receipt for the next records of the same topic.
func (r *Receipt) Join(next *Receipt) {
	if r.spans == nil {
		r.Topic, r.spans = next.Topic, slices.Clone(next.spans)
	} else {
		for i, s := range next.spans {
			r.spans[i].records += s.records
			r.spans[i].fingerprint += s.fingerprint
		}
	}
	r.Requests, r.Records, r.Bytes = r.Requests+next.Requests, r.Records+next.Records, r.Bytes+next.Bytes
}

// Removed reports whether compaction has removed all that the receipt covers, which must begin the first partition.
func (r *Receipt) Removed(ctx context.Context) (bool, error) {
	req := r.Topic.fetchRequest([]*cursor{{}})
	req.Topics[0].Partitions[0].PartitionMaxBytes = 1 // one batch comes all the same
	for offset := int64(0); offset < r.spans[0].end(); {
		req.Topics[0].Partitions[0].FetchOffset = offset
		var resp kmsg.FetchResponse
		if err := callOnce(ctx, r.Topic.Addr, req, &resp); err != nil || len(resp.Topics) == 0 {
			return false, err
		}
		p := resp.Topics[0].Partitions[0]
		var batch kmsg.RecordBatch
		if err := kerr.ErrorForCode(p.ErrorCode); err != nil || len(p.RecordBatches) == 0 {
			return false, err
		}
		if err := batch.ReadFrom(p.RecordBatches); err != nil {
			return false, err
		}
		if batch.NumRecords > 0 {
			return batch.FirstOffset >= r.spans[0].end(), nil
		}
		offset = batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
	}
	return true, nil
}
