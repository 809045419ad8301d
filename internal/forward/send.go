package forward

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// transactionTime bounds what a cut of the link wastes, and how long consumers upstream wait.
	transactionTime = 2 * time.Second
	// quietCommitInterval spaces the commits that only pass records which are not sent.
	quietCommitInterval = time.Minute
)

var codecs = map[string]kgo.CompressionCodec{
	"zstd": kgo.ZstdCompression(), "gzip": kgo.GzipCompression(), "lz4": kgo.Lz4Compression(), "snappy": kgo.SnappyCompression(), "none": kgo.NoCompression(),
}

func (r *route) producerOptions() []kgo.Opt {
	options := []kgo.Opt{
		kgo.ManualFlushing(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codecs[r.Compression], kgo.GzipCompression()),
		kgo.ProducerBatchMaxBytes(maxRecordBytes + maxParcelBytes), // parcels are the real bound
		kgo.MaxBufferedRecords(1 << 20),
		kgo.RequestTimeoutOverhead(r.pace.patience),
		kgo.StopProducerOnDataLossDetected(),
	}
	if r.AtLeastOnce {
		return append(options, kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(1))
	}
	return append(options, kgo.TransactionalID(r.transactionalID()), kgo.TransactionTimeout(2*r.pace.patience))
}

// transact sends what there is, for a while, and commits it with the new
// positions. It reports whether more is waiting.
func (s *session) transact(ctx context.Context) (more bool, err error) {
	started, l := time.Now(), s.gather()
	if len(l.parcels) == 0 && !l.last && (len(s.moved()) == 0 || time.Since(s.committedAt) < quietCommitInterval) {
		s.notePassed()
		return l.more, nil
	}
	if !s.AtLeastOnce {
		if err := s.upstream.BeginTransaction(); err != nil {
			return false, err
		}
	}
	for {
		s.draining.Store(l.more)
		if err := s.send(ctx, l); err != nil {
			return false, err
		}
		if !l.more || l.last || s.AtLeastOnce || time.Since(started) > transactionTime || s.outranked() {
			return l.more, s.commit(ctx)
		}
		l = s.gather()
	}
}

// send produces a load, and returns once the upstream has answered for all of it.
func (s *session) send(ctx context.Context, l *load) error {
	started := time.Now()
	var shipments []shipment
	for _, p := range l.parcels {
		shipments = append(shipments, shipment{p.records, &p.sendErr})
	}
	if err := s.flush(ctx, shipments...); err != nil {
		s.pace.failed(errors.Is(err, context.DeadlineExceeded))
		return err
	}
	s.pace.sent(s.pace.window-l.room, time.Since(started))
	if err := s.judgeRefusals(l); err != nil {
		return err
	}
	for _, p := range l.parcels {
		if p.sendErr != nil {
			return s.explainSend(p)
		}
		s.unconfirmed += int64(len(p.records))
	}
	return nil
}

func (s *session) explainSend(p *parcel) error {
	for _, src := range s.ready {
		src.topic.checked = 0 // the next session finds out which topic it is, and goes on without it
	}
	if errors.Is(p.sendErr, kerr.TopicAuthorizationFailed) {
		return fmt.Errorf("the upstream user lacks the right WRITE on topic %q", p.src.topic.upstream)
	}
	return fmt.Errorf("upstream topic %q: %w", p.src.topic.upstream, p.sendErr)
}

// A shipment is records, and the place for the first error among them.
type shipment struct {
	records []*kgo.Record
	err     *error
}

func (s *session) flush(ctx context.Context, shipments ...shipment) error {
	ctx, cancel := context.WithTimeout(ctx, s.pace.patience)
	defer cancel()
	var answers sync.WaitGroup
	for _, sh := range shipments {
		answered := func(_ *kgo.Record, err error) {
			if *sh.err == nil {
				*sh.err = err
			}
			answers.Done()
		}
		answers.Add(len(sh.records))
		for _, r := range sh.records {
			s.upstream.Produce(ctx, r, answered)
		}
	}
	if err := s.upstream.Flush(ctx); err != nil {
		return err
	}
	answers.Wait()
	return ctx.Err()
}

// moved lists the sources whose cursor is past their position upstream.
func (s *session) moved() (moved []*source) {
	for _, src := range s.ready {
		if src.cursor.Offset > src.stored {
			moved = append(moved, src)
		}
	}
	return moved
}

func (s *session) commit(ctx context.Context) error {
	moved, topic := s.moved(), PositionsTopic(s.f.Site)
	records := make([]*kgo.Record, 0, len(moved))
	for _, src := range moved {
		records = append(records, s.book.record(topic, src))
	}
	tombstones, deletions := s.tombstones(topic)
	records = append(records, tombstones...)
	var refused error
	if err := s.flush(ctx, shipment{records, &refused}); err != nil {
		return err
	}
	if refused != nil {
		return fmt.Errorf("upstream topic %q: %w", topic, refused)
	}
	if !s.AtLeastOnce {
		ctx, cancel := context.WithTimeout(ctx, s.pace.patience)
		defer cancel()
		if err := s.upstream.EndTransaction(ctx, kgo.TryCommit); err != nil {
			return err
		}
	}
	for _, r := range records {
		if err := s.book.apply(r); err != nil {
			return err
		}
	}
	s.noteCommitted(moved, deletions)
	return nil
}

func (s *session) noteCommitted(moved []*source, deletions int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, src := range moved {
		src.stored, src.done = src.cursor.Offset, src.cursor.Offset
		s.keepUnsent(src)
	}
	s.committedAt, s.deleted = time.Now(), s.deleted[deletions:]
	s.tally.sent, s.unconfirmed = s.tally.sent+s.unconfirmed, 0
}

// notePassed takes out of the backlog what the cursors passed without finding anything to send.
func (s *session) notePassed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, src := range s.ready {
		src.done = src.cursor.Offset
	}
}
