package client

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/base/rawfetch"
)

// A Span is the offsets from Next up to, and not including, End.
type Span struct{ Next, End int64 }

// Spans returns what can be read now in each partition of the topics. It starts
// at the group's offset if there is one, and otherwise at the position.
func (c *Client) Spans(
	ctx context.Context, topics []string, from Position, group string,
) (map[TopicPartition]Span, error) {
	starts, err := c.offsetsAt(ctx, from, topics...)
	if err != nil {
		return nil, err
	}
	ends, err := checkListed(c.admin.ListCommittedOffsets(ctx, topics...))
	if err != nil {
		return nil, err
	}
	var committed kadm.OffsetResponses
	if group != "" {
		if committed, err = c.idleOffsets(ctx, "read without --follow for", group); err != nil {
			return nil, err
		}
	}
	spans := map[TopicPartition]Span{}
	starts.Each(func(start kadm.ListedOffset) {
		span := Span{start.Offset, ends[start.Topic][start.Partition].Offset}
		if offset, ok := committed.Lookup(start.Topic, start.Partition); ok && offset.At >= 0 {
			span.Next = offset.At
		}
		spans[TopicPartition{start.Topic, start.Partition}] = span
	})
	return spans, nil
}

// IsEmpty reports whether a span has no records. Compaction, retention and
// aborted transactions can leave a partition with none just before its end, and
// a consumer cannot tell that from a slow broker.
func (c *Client) IsEmpty(ctx context.Context, p TopicPartition, span Span) (bool, error) {
	topic, err := c.topic(ctx, "read", p.Topic)
	if err != nil {
		return false, err
	}
	for span.Next < span.End {
		records, next, err := c.fetch(ctx, topic, p.Partition, span.Next, 1)
		if errors.Is(err, kerr.OffsetOutOfRange) {
			var starts kadm.ListedOffsets
			starts, err = c.offsetsAt(ctx, Earliest, p.Topic)
			next = starts[p.Topic][p.Partition].Offset
		}
		switch {
		case err != nil:
			return false, topicError("read", p.Topic, err, "")
		case len(records) > 0:
			return records[0].Offset >= span.End, nil
		case next <= span.Next: // the records are on their way from the broker's bucket
			return false, nil
		}
		span.Next = next
	}
	return true, nil
}

// fetch reads at least one batch, and returns the committed records and the offset after them.
func (c *Client) fetch(
	ctx context.Context, topic kadm.TopicDetail, partition int32, offset int64, maxBytes int32,
) ([]*kgo.Record, int64, error) {
	return rawfetch.Committed(ctx, c.kafka,
		rawfetch.Request{Topic: topic, Partition: partition, Offset: offset, MaxBytes: maxBytes})
}
