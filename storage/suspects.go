package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"skerry/internal/vfs"
)

const (
	mendPause      = time.Second
	mendRetryPause = 30 * time.Second
	// remoteDoubt is how long the second tier must go on returning damage, since the way from it can cause some too.
	remoteDoubt = time.Minute
)

// damageError says that stored bytes are wrong or gone.
type damageError struct{ error }

func (e damageError) Unwrap() error { return e.error }

func isDamage(err error) bool { return errors.As(err, new(damageError)) }

// suspects are the segments that wait for the mender. They have a lock of their own, as readers add them during I/O.
type suspects struct {
	mu   sync.Mutex
	due  map[*segment]time.Time
	wake signal
}

func (q *suspects) init() { q.due, q.wake = map[*segment]time.Time{}, newSignal() }

// failed is given the outcome of a read. If that shows damage, it calls the mender.
func (seg *segment) failed(err error) error {
	if err == nil {
		return nil
	}
	if !seg.remote && !isDamage(err) && vfs.Lost(err) {
		err = damageError{err}
	}
	if isDamage(err) {
		seg.log.store.suspect(seg)
	}
	return err
}

func (seg *segment) damaged(position int64) error {
	err := seg.failed(damageError{fmt.Errorf("%s is damaged at or after byte %d", seg.name, position)})
	if seg.remote {
		return remoteError{err}
	}
	return err
}

func (s *Store) suspect(seg *segment) {
	q, due := &s.damage.suspects, time.Now()
	if seg.remote {
		due = due.Add(remoteDoubt)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	seg.suspected.Store(true)
	if _, waits := q.due[seg]; !waits {
		q.due[seg] = due
		q.wake.send()
	}
}

// UnmendedSegments counts the segments in which a read has met damage that is still there.
func (s *Store) UnmendedSegments() int {
	q := &s.damage.suspects
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.due)
}

func (s *Store) runMender(ctx context.Context) {
	q := &s.damage.suspects
	for {
		var again <-chan time.Time
		wake := q.wake
		if s.UnmendedSegments() > 0 {
			again, wake = time.After(mendPause), nil
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-again:
		}
		s.mendDue(ctx)
	}
}

// mendDue does I/O.
func (s *Store) mendDue(ctx context.Context) {
	q := &s.damage.suspects
	q.mu.Lock()
	waiting := maps.Clone(q.due)
	q.mu.Unlock()
	for seg, due := range waiting {
		if time.Now().Before(due) {
			continue
		}
		err := seg.mend(ctx, false)
		if ctx.Err() != nil {
			return
		}
		s.report("mend "+seg.name, err)
		q.mu.Lock()
		if q.due[seg] = time.Now().Add(mendRetryPause); err == nil {
			delete(q.due, seg)
		}
		q.mu.Unlock()
	}
}
