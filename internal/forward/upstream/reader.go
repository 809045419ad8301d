package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/rawfetch"
)

// FetchBytes is small, so that reading advances over a link that stays up only briefly.
const FetchBytes = 128 << 10

// FetchWait is how long the upstream may hold a fetch.
const FetchWait = 500 * time.Millisecond

// A Reader reads back the committed records of one upstream partition.
type Reader struct {
	client    *Client
	topic     kadm.TopicDetail
	partition int32
	rawFetch  func(context.Context, *kgo.Client, rawfetch.Request) ([]*kgo.Record, int64, error)
}

// fetch returns records from an offset on, and the offset after them.
func (p Reader) fetch(ctx context.Context, offset int64) ([]*kgo.Record, int64, error) {
	ctx, cancel := context.WithTimeout(ctx, MaxTimeout)
	defer cancel()
	request := rawfetch.Request{
		Topic: p.topic, Partition: p.partition, Offset: offset, MaxBytes: FetchBytes, MaxWait: FetchWait,
	}
	records, next, err := p.rawFetch(ctx, p.client.Client, request)
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return nil, 0, LacksRight(kadm.OpRead, p.topic.Topic)
	case err != nil:
		return nil, 0, fmt.Errorf("reading upstream topic %q: %w", p.topic.Topic, err)
	}
	return records, max(next, offset), nil
}

// ReadStable visits records up to an offset, or up to the first open transaction.
func (p Reader) ReadStable(ctx context.Context, from, to int64, visit func(*kgo.Record)) error {
	for from < to {
		records, next, err := p.fetch(ctx, from)
		if err != nil || next == from {
			return err
		}
		for _, r := range records {
			visit(r)
		}
		from = next
	}
	return nil
}

// Read visits records up to an offset, until done. It waits for open transactions, and passes what expires meanwhile.
func (p Reader) Read(
	ctx context.Context, from, to int64, visit func(*kgo.Record) (done bool),
) (next int64, err error) {
	const longestTransaction = 2 * MaxTimeout
	for advancedAt := time.Now(); from < to; {
		records, next, err := p.fetch(ctx, from)
		if errors.Is(err, kerr.OffsetOutOfRange) {
			if start, _, failure := p.client.Bounds(ctx, p.topic.Topic, p.partition); failure == nil && start > from {
				next, err = start, nil
			}
		}
		switch {
		case err != nil:
			return from, err
		case next > from:
			from, advancedAt = next, time.Now()
		case time.Since(advancedAt) > longestTransaction:
			return from, fmt.Errorf("upstream topic %q gives nothing past offset %d of partition %d",
				p.topic.Topic, from, p.partition)
		}
		if i := slices.IndexFunc(records, visit); i >= 0 {
			return records[i].Offset + 1, nil
		}
	}
	return from, nil
}

// LacksCommit reports whether the record at an offset is in a transaction that has no commit marker before another
// offset. It does not wait for open transactions. If the record itself is gone, the answer is ifGone.
func (p Reader) LacksCommit(ctx context.Context, offset, before int64, ifGone bool) (lacks bool, err error) {
	var producer int64
	found := false
	p.rawFetch = rawfetch.Uncommitted
	_, err = p.Read(ctx, offset, before, func(r *kgo.Record) (done bool) {
		if r.Offset == offset {
			found, producer, lacks = true, r.ProducerID, r.Attrs.IsTransactional()
		} else if lacks && r.ProducerID == producer && r.Attrs.IsControl() {
			var key kmsg.ControlRecordKey
			lacks = key.ReadFrom(r.Key) != nil || key.Type != kmsg.ControlRecordKeyTypeCommit
			return true
		}
		return !lacks
	})
	return lacks || !found && ifGone, err
}

// Reader returns a reader of one partition of a topic.
func (u *Client) Reader(topic kadm.TopicDetail, partition int32) Reader {
	return Reader{u, topic, partition, rawfetch.Committed}
}
