package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

// Readers is the number of connections that ReadBack uses.
const Readers = 4

// The Java consumer's default limits.
const (
	fetchMaxBytes     = 50 << 20
	partitionMaxBytes = 1 << 20
	fetchMaxWait      = 500 * time.Millisecond
)

const partitionsPerFetch = fetchMaxBytes / partitionMaxBytes

// ReadBack fetches all that the receipt covers. It fails unless every batch is
// intact and at the offset that was acknowledged for it.
func (r *Receipt) ReadBack(ctx context.Context) error {
	return r.readBack(ctx, func(int) error { return nil })
}

// readBack tells pace the size of each response, before the next request.
func (r *Receipt) readBack(ctx context.Context, pace func(bytes int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for reader := range Readers {
		var cursors []*cursor
		for p := reader; p < len(r.spans); p += Readers {
			if want := r.spans[p]; want.records > 0 {
				cursors = append(cursors,
					&cursor{partition: int32(p), want: want, got: span{first: want.first}, committed: r.transactional})
			}
		}
		group.Go(func() error { return r.Topic.read(ctx, cursors, pace) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("read %s back: %w", r.Topic.Name, err)
	}
	return nil
}

func (t Topic) read(ctx context.Context, cursors []*cursor, pace func(bytes int) error) error {
	c, err := dial(ctx, t.Addr)
	if err != nil {
		return err
	}
	defer c.close()
	for lastProgress := time.Now(); len(cursors) > 0; {
		active := cursors[:min(len(cursors), partitionsPerFetch)]
		var resp kmsg.FetchResponse
		if err := c.call(t.fetchRequest(active), &resp); err != nil {
			return err
		}
		records, err := advance(active, &resp)
		switch {
		case err != nil:
			return err
		case records > 0:
			lastProgress = time.Now()
		case time.Since(lastProgress) > stallTimeout:
			return fmt.Errorf("fetches returned nothing for %s", stallTimeout)
		}
		if err := pace(len(c.buffer)); err != nil {
			return err
		}
		cursors = slices.DeleteFunc(cursors, (*cursor).done)
	}
	return nil
}

func (t Topic) fetchRequest(cursors []*cursor) *kmsg.FetchRequest {
	topic := kmsg.FetchRequestTopic{TopicID: t.ID}
	for _, c := range cursors {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = c.partition, c.got.end(), partitionMaxBytes
		topic.Partitions = append(topic.Partitions, p)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.SessionEpoch = fetchVersion, -1
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis = 1, fetchMaxBytes, int32(fetchMaxWait.Milliseconds())
	if cursors[0].committed {
		req.IsolationLevel = 1
	}
	req.Topics = append(req.Topics, topic)
	return req
}

// advance moves the cursors over a response and counts its records.
func advance(cursors []*cursor, resp *kmsg.FetchResponse) (records int64, err error) {
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return 0, err
	}
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			at := slices.IndexFunc(cursors, func(c *cursor) bool { return c.partition == p.Partition })
			if at < 0 {
				return 0, fmt.Errorf("partition %d was not asked for", p.Partition)
			}
			before := cursors[at].got.records
			if err := cursors[at].take(p); err != nil {
				return 0, fmt.Errorf("partition %d: %w", p.Partition, err)
			}
			records += cursors[at].got.records - before
		}
	}
	return records, nil
}

// cursor compares what a partition returns with what it acknowledged.
type cursor struct {
	partition int32
	want, got span
	committed bool
}

func (c *cursor) done() bool { return c.got.records >= c.want.records }

func (c *cursor) take(p *kmsg.FetchResponseTopicPartition) error {
	if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
		return err
	}
	if len(p.AbortedTransactions) > 0 {
		return fmt.Errorf("the transaction at offset %d was aborted", p.AbortedTransactions[0].FirstOffset)
	}
	if p.HighWatermark < c.want.end() && !c.committed { // Kafka acknowledges a commit before it writes the marker
		return fmt.Errorf("it ends at offset %d, but %d was acknowledged", p.HighWatermark, c.want.end()-1)
	}
	for rest := p.RecordBatches; len(rest) >= batchHeaderSize && !c.done(); {
		size := batchLengthEnd + int(binary.BigEndian.Uint32(rest[batchLengthAt:]))
		if size > len(rest) {
			break // a response may end in part of a batch
		}
		offset, checksum := int64(binary.BigEndian.Uint64(rest)), binary.BigEndian.Uint32(rest[batchChecksumAt:])
		if offset != c.got.end() {
			return fmt.Errorf("offset %d came where %d was due", offset, c.got.end())
		}
		if size < batchHeaderSize || crc32.Checksum(rest[batchCheckedAt:size], castagnoli) != checksum {
			return fmt.Errorf("the batch at offset %d is damaged", offset)
		}
		if rest[batchFlagsAt]&controlFlag != 0 {
			checksum = markerKey(rest[batchHeaderSize:size])
		}
		c.got.add(offset, int64(binary.BigEndian.Uint32(rest[batchCountAt:])), checksum)
		rest = rest[size:]
	}
	if c.done() && c.got != c.want {
		return fmt.Errorf("offsets %d to %d hold other batches than were acknowledged", c.want.first, c.want.end()-1)
	}
	return nil
}

// markerKey stands in for the checksum of a marker, which only the broker knows. It is 0 for an abort, or if
// unreadable.
func markerKey(encoded []byte) uint32 {
	var record kmsg.Record
	if record.ReadFrom(encoded) != nil || len(record.Key) != 4 {
		return 0
	}
	return binary.BigEndian.Uint32(record.Key)
}
