package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/base/rawfetch"
	"skerry/internal/base/retry"
	"skerry/protocol"
	"skerry/storage"
)

const fetchWait = 500 * time.Millisecond

// eachBatch visits the batches of a read until visit returns false. Committed is false for markers and aborted batches.
func eachBatch(
	buf []byte, aborted []protocol.AbortedTransaction, visit func(batch protocol.Batch, committed bool) bool,
) error {
	slices.SortFunc(aborted, func(a, b protocol.AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	aborting := map[int64]bool{}
	for len(buf) > 0 {
		batch := protocol.Batch(buf)
		if !batch.ChecksumOK() {
			return errors.New("a batch is damaged")
		}
		batch, buf = batch[:batch.Size()], buf[batch.Size():]
		for ; len(aborted) > 0 && aborted[0].FirstOffset <= batch.LastOffset(); aborted = aborted[1:] {
			aborting[aborted[0].ProducerID] = true
		}
		if batch.IsControl() {
			delete(aborting, batch.ProducerID())
		}
		if !visit(batch, !batch.IsControl() && (!batch.IsTransactional() || !aborting[batch.ProducerID()])) {
			break
		}
	}
	return nil
}

// eachCommitted visits a log's committed records from one offset up to another, until visit returns false.
// It returns the offset of the record at which that happened, or else the end. It waits for the bucket.
func eachCommitted(
	ctx context.Context, log *storage.Log, from, to int64, maxBytes int, visit func(r protocol.Record, whole bool) bool,
) (next int64, err error) {
	var buf []byte
	for stopped := false; from < to && !stopped; {
		read, err := log.ReadCommitted(from, readBytes, true)
		buf = slices.Grow(buf[:0], read.Records.Len())[:read.Records.Len()]
		if err == nil && len(buf) > 0 {
			err = read.Records.ReadAt(buf, 0)
		}
		read.Records.Release()
		switch {
		case from < read.Start:
			from = read.Start
			continue
		case err != nil || ctx.Err() != nil:
			return from, cmp.Or(err, ctx.Err())
		case len(buf) == 0 && !read.More && !read.Pending:
			return to, nil
		case len(buf) == 0:
			_ = retry.Sleep(ctx, pollInterval)
		}
		damage := eachBatch(buf, read.Aborted, func(batch protocol.Batch, committed bool) bool {
			if committed {
				err = batch.RecordsWithin(maxBytes, func(r protocol.Record, whole bool) bool {
					if r.Offset >= from {
						from, stopped = r.Offset, r.Offset >= to || !visit(r, whole)
					}
					return !stopped
				})
			}
			if !stopped && err == nil {
				from = batch.LastOffset() + 1
			}
			return !stopped && err == nil
		})
		if err = cmp.Or(err, damage); err != nil {
			return from, err
		}
	}
	return min(from, to), nil
}

// An upstreamPartition is read back, to be compared with its source.
type upstreamPartition struct {
	*upstream
	topic     kadm.TopicDetail
	partition int32
}

// fetch returns committed records from an offset on, and the offset after them.
func (p upstreamPartition) fetch(ctx context.Context, offset int64) ([]*kgo.Record, int64, error) {
	ctx, cancel := context.WithTimeout(ctx, maxPatience)
	defer cancel()
	request := rawfetch.Request{
		Topic: p.topic, Partition: p.partition, Offset: offset, MaxBytes: fetchBytes, MaxWait: fetchWait,
	}
	records, next, err := rawfetch.Committed(ctx, p.Client, request)
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return nil, 0, lacksRight(kadm.OpRead, p.topic.Topic)
	case err != nil:
		return nil, 0, fmt.Errorf("reading upstream topic %q: %w", p.topic.Topic, err)
	}
	return records, max(next, offset), nil
}

// readStable visits records up to an offset, or up to the first open transaction.
func (p upstreamPartition) readStable(ctx context.Context, from, to int64, visit func(*kgo.Record)) error {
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

// read visits records up to an offset, until done. It waits for open transactions, and passes what expires meanwhile.
func (p upstreamPartition) read(
	ctx context.Context, from, to int64, visit func(*kgo.Record) (done bool),
) (next int64, err error) {
	const longestTransaction = 2 * maxPatience
	for advancedAt := time.Now(); from < to; {
		records, next, err := p.fetch(ctx, from)
		if errors.Is(err, kerr.OffsetOutOfRange) {
			if start, _, failure := p.bounds(ctx, p.topic.Topic, p.partition); failure == nil && start > from {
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
