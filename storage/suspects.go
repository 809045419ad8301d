package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/reserve"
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
	mu  sync.Mutex
	due map[*segment]time.Time
	// causes has the error of the read that made each a suspect, or of the last attempt to mend it.
	causes map[*segment]error
	wake   signal
}

func (q *suspects) init() {
	q.due, q.causes, q.wake = map[*segment]time.Time{}, map[*segment]error{}, newSignal()
}

// lacksRoom reports whether a full disk keeps a segment from being mended.
func (q *suspects) lacksRoom(seg *segment) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return forWantOfRoom(q.causes[seg])
}

func forWantOfRoom(err error) bool {
	return vfs.DiskFull(err) || errors.Is(err, reserve.ErrSpent) || errors.Is(err, errDiskFull)
}

// failed is given the outcome of a read. It calls the mender for damage, and for any
// other failure of the disk, so that the segment counts as unmended until it can be read.
func (seg *segment) failed(err error) error {
	if err == nil {
		return nil
	}
	if !seg.remote && !isDamage(err) && vfs.Lost(err) {
		err = damageError{err}
	}
	if isDamage(err) || !seg.remote {
		seg.log.store.suspect(seg, err)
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

func (s *Store) suspect(seg *segment, cause error) {
	q, due := &s.damage.suspects, time.Now()
	if seg.remote {
		due = due.Add(remoteDoubt)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, waits := q.due[seg]; !waits {
		q.due[seg], q.causes[seg] = due, cause
		q.wake.send()
	}
}

// UnmendedSegments counts the segments in which a read has failed, and which are not known to be sound again.
func (s *Store) UnmendedSegments() int {
	q := &s.damage.suspects
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.due)
}

// UnmendedCauses says of each of those segments why it cannot be read or mended.
func (s *Store) UnmendedCauses() (causes []string) {
	q := &s.damage.suspects
	q.mu.Lock()
	defer q.mu.Unlock()
	for seg, err := range q.causes {
		causes = append(causes, fmt.Sprintf("%s: %v", seg.name, err))
	}
	slices.Sort(causes)
	return causes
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
		if q.due[seg], q.causes[seg] = time.Now().Add(mendRetryPause), err; err == nil {
			delete(q.due, seg)
			delete(q.causes, seg)
		}
		q.mu.Unlock()
	}
}
