package forward

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"skerry/internal/uplink"
	"skerry/storage"
)

// errStartOver ends a session whose transaction must be abandoned, though the link is good.
var errStartOver = errors.New("start over")

// pollInterval paces waits that nothing signals the end of: for the bucket, or for a more urgent route.
const pollInterval = 50 * time.Millisecond

// A session is the life of one Kafka client.
type session struct {
	*route
	upstream *upstream
	admin    *kadm.Client
	watcher  *storage.Watcher

	ready    []*source // those whose upstream topic and position are known
	resumed  map[*source]bool
	reviewAt time.Time // when a topic with a problem is due another try
	scratch  []byte
	// downloading means that the last gathering met records that are on their way from the bucket.
	downloading bool

	unconfirmed int64     // records in the open transaction
	committedAt time.Time // zero until it has
}

func (r *route) holdSession(ctx context.Context) (advanced bool, err error) {
	up, err := r.connect(uplink.WithPriority(ctx, uplink.Priority(r.Priority)), r.producerOptions()...)
	if err != nil {
		return false, err
	}
	defer up.close()
	s := &session{route: r, upstream: up, admin: kadm.NewClient(up.Client), watcher: r.f.Store.NewWatcher(), resumed: map[*source]bool{}}
	defer s.watcher.Reset()
	if err = s.begin(ctx); err == nil {
		err = s.forward(ctx)
	}
	return !s.committedAt.IsZero(), up.explain(err)
}

func (r *route) transactionalID() string { return "skerry." + r.f.Site + "." + r.Name }

// begin learns where the last session ended.
func (s *session) begin(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.pace.patience)
	defer cancel()
	cluster, err := s.upstream.clusterID(ctx)
	if err != nil {
		return err
	}
	if cluster == s.f.Store.ClusterID() {
		return errors.New("the upstream is this broker itself; correct `brokers`")
	}
	if !s.AtLeastOnce {
		// This ends the last session's transaction, one way or the other, and fences its producer.
		if _, _, err := s.upstream.ProducerID(ctx); err != nil {
			return s.explainProducerID(err)
		}
	}
	return s.book.read(ctx, s.upstream, PositionsTopic(s.f.Site))
}

// forward returns only on failure.
func (s *session) forward(ctx context.Context) error {
	s.awaited.Store(s.upstream)
	defer s.awaited.Store(nil)
	if err := s.review(ctx); err != nil {
		return err
	}
	for {
		started := time.Now()
		more, err := s.transact(ctx)
		if err != nil {
			return err
		}
		s.setProblem("")
		s.awaited.Store(nil)
		switch {
		case more:
		case s.downloading: // this is a backlog, and a download does not keep for a long linger
			err = s.idle(ctx, 0)
		default:
			err = s.idle(ctx, s.Linger-time.Since(started))
		}
		if err != nil {
			return err
		}
		for s.outranked() && ctx.Err() == nil {
			_ = sleep(ctx, pollInterval)
		}
		s.awaited.Store(s.upstream)
		if err := s.reviewIfDue(ctx); err != nil {
			return err
		}
	}
}

// idle lingers, and then waits until there may be something to do.
func (s *session) idle(ctx context.Context, linger time.Duration) error {
	s.draining.Store(false)
	if err := sleep(ctx, linger); err != nil {
		return err
	}
	wait := time.Hour
	if !s.reviewAt.IsZero() {
		wait = time.Until(s.reviewAt)
	}
	s.watcher.Reset()
	for _, src := range s.ready {
		bounds := src.log.Bounds()
		s.watcher.Watch(src.log, bounds.End)
		switch {
		case src.cursor.Offset < bounds.Stable:
			wait = min(wait, max(0, pollInterval-max(linger, 0)))
		case src.cursor.Offset > src.stored:
			wait = min(wait, quietCommitInterval)
		}
	}
	select {
	case <-s.changed:
		s.reviewAt = time.Now()
	case <-s.watcher.Woken():
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (s *session) reviewIfDue(ctx context.Context) error {
	select {
	case <-s.changed:
	default:
		if s.reviewAt.IsZero() || time.Now().Before(s.reviewAt) {
			return ctx.Err()
		}
	}
	return s.review(ctx)
}

// resume puts a source's cursor where the upstream's copy ends, if that is in this log.
func (s *session) resume(src *source, partitions int32) error {
	at, known := s.book.get(src)
	if !known || at.Partition >= partitions {
		at.Partition = s.spread(src, partitions)
	}
	if known {
		// A restore can lose the end of an epoch, and a later one then uses those offsets again.
		_, end := src.log.EpochEnd(at.Epoch)
		if end < 0 {
			return fmt.Errorf("the upstream has partition %d from leader epoch %d, which this box has not reached: "+
				"another box has been restored as site %q, and this one should be shut down", src.partition, at.Epoch, s.f.Site)
		}
		at.Offset = min(at.Offset, end)
	} else {
		at.Offset = src.log.Bounds().Start
	}
	src.cursor, s.resumed[src] = at, true
	s.mu.Lock()
	defer s.mu.Unlock()
	src.stored, src.done = at.Offset, at.Offset
	s.keepUnsent(src)
	return nil
}
