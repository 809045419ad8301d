package forward

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/health"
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
	options := r.plainProducerOptions(r.pace.patience)
	if r.AtLeastOnce {
		return options
	}
	return append(options, kgo.TransactionalID(r.transactionalID()), kgo.TransactionTimeout(2*r.pace.patience))
}

func (r *route) plainProducerOptions(patience time.Duration) []kgo.Opt {
	options := []kgo.Opt{
		kgo.ManualFlushing(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codecs[r.Compression], kgo.GzipCompression()),
		kgo.ProducerBatchMaxBytes(int32(r.f.maxRecordBytes() + maxParcelBytes)), // parcels are the real bound
		kgo.MaxBufferedRecords(1 << 20),
		kgo.RequestTimeoutOverhead(patience),
		kgo.StopProducerOnDataLossDetected(),
	}
	if r.AtLeastOnce {
		return append(options, kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(1))
	}
	return options
}

// transact sends what there is, for a while, and commits it with the new
// positions. It reports whether more is waiting.
func (s *session) transact(ctx context.Context) (more bool, err error) {
	started, l := time.Now(), s.gather()
	if len(l.parcels) == 0 && !l.last && !s.quietCommitIsDue() {
		s.notePassed()
		return l.more, nil
	}
	if err := s.beginTransaction(); err != nil {
		return false, err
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
		shipments = append(shipments, shipment{records: p.records, err: &p.sendErr})
	}
	if err := s.upstream.flush(ctx, s.pace.patience, shipments...); err != nil {
		s.pace.failed(errors.Is(err, context.DeadlineExceeded))
		return err
	}
	s.pace.sent(s.pace.window-l.room, time.Since(started))
	if err := s.checkArrivals(ctx, l); err != nil {
		return err
	}
	if err := s.checkEpochsAfterSend(ctx, l); err != nil {
		return err
	}
	if err := s.judgeRefusals(l); err != nil {
		return err
	}
	for _, p := range l.parcels {
		if p.sendErr != nil {
			return s.explainSend(p)
		}
		p.src.upstreamEnd = max(p.records[len(p.records)-1].Offset+1, p.src.upstreamEnd)
		s.unconfirmed += int64(len(p.records))
		s.noteDates(p)
	}
	return nil
}

func (s *session) noteDates(p *parcel) {
	if p.redated+p.expired > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		p.src.topic.redated += p.redated
		p.src.topic.expired += p.expired
	}
	if p.expired > 0 {
		s.f.Losses.Add(s.lossKey(health.ExpiredOnArrival, p.src.topic.upstream), p.expired)
	}
}

func (s *session) explainSend(p *parcel) error {
	for _, src := range s.ready {
		src.topic.checked = 0 // the next session finds out which topic it is, and goes on without it
	}
	if errors.Is(p.sendErr, kerr.TopicAuthorizationFailed) {
		return lacksRight(kadm.OpWrite, p.src.topic.upstream)
	}
	return fmt.Errorf("upstream topic %q: %w", p.src.topic.upstream, p.sendErr)
}

// A shipment is records, and the place for the first error among them.
type shipment struct {
	records []*kgo.Record
	err     *error
}

func (u *upstream) flush(ctx context.Context, patience time.Duration, shipments ...shipment) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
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
			r.Context = ctx // or one that is sent again would keep that of its last try
			u.Produce(ctx, r, answered)
		}
	}
	if err := u.Flush(ctx); err != nil {
		return err
	}
	answers.Wait()
	return ctx.Err()
}

// notePassed takes out of the backlog what the cursors passed without finding anything to send.
func (s *session) notePassed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, src := range s.ready {
		src.done = src.cursor.Offset
	}
}

// A record and a header take about this much memory in the client, beside their bytes.
const recordOverhead, headerOverhead = 256, 48
