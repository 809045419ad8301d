package storage

import (
	"context"
	"slices"
	"sync"
	"time"
)

// asyncWindow bounds how long an acknowledged record of an async log stays only in memory.
const asyncWindow = time.Second

// Waiter is told the outcome of a commit.
type Waiter interface {
	// Committed runs on the goroutine that completes I/O, so it must not block.
	Committed(err error)
}

type waiting struct {
	seq    Seq
	waiter Waiter
}

// Durable returns the last commit that would survive a power cut.
func (s *Store) Durable() Seq { return Seq(s.durable.Load()) }

// Commit starts the commit seq, and tells the waiter, if any, once it is
// durable or cannot become so. That may be before Commit returns.
func (s *Store) Commit(seq Seq, waiter Waiter) {
	s.mu.Lock()
	durable, failed := seq <= s.Durable(), s.failure != nil
	if !durable && !failed {
		if waiter != nil {
			s.commits.waiters = append(s.commits.waiters, waiting{seq, waiter})
		}
		if seq == s.pendingSeq() {
			s.commitWithin(s.options.CommitDelay)
		}
	}
	s.mu.Unlock()
	switch {
	case waiter == nil:
	case durable:
		waiter.Committed(nil)
	case failed:
		waiter.Committed(errUnavailable)
	}
}

// CommitLater has what is pending committed within a second, for writes whose sender does not wait.
// If a reader waits for one of them, the commit starts as any other does.
func (s *Store) CommitLater() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.awaited == s.pendingSeq() {
		s.commitForReader()
	} else {
		s.commitWithin(asyncWindow)
	}
}

// commitForReader may release the lock.
func (s *Store) commitForReader() { s.commitWithin(min(s.options.CommitDelay, asyncWindow)) }

// Wait starts the commit seq, and returns once it is durable.
func (s *Store) Wait(ctx context.Context, seq Seq) error {
	if seq <= s.Durable() {
		return nil
	}
	outcome := make(channelWaiter, 1)
	s.Commit(seq, outcome)
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// durably runs a change under the lock, which it takes itself, and returns once all so far is durable.
func (s *Store) durably(ctx context.Context, change func() error) error {
	s.mu.Lock()
	err := change()
	seq := s.lastSeq()
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return s.Wait(ctx, seq)
}

// OldestAwaited returns the oldest commit that is being written or waited for, or 0 if there is none.
// While it returns the same one, the store is making no progress.
func (s *Store) OldestAwaited() Seq {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.commits.inFlight) == 0 && len(s.commits.waiters) == 0 {
		return 0
	}
	return s.Durable() + 1
}

type channelWaiter chan error

func (w channelWaiter) Committed(err error) { w <- err }

// readyWaiters are those whose commits are durable.
type readyWaiters []Waiter

var readyPool = sync.Pool{New: func() any { return new(readyWaiters) }}

func (s *Store) takeReadyWaiters() *readyWaiters {
	ready := readyPool.Get().(*readyWaiters)
	durable := s.Durable()
	s.commits.waiters = slices.DeleteFunc(s.commits.waiters, func(w waiting) bool {
		if w.seq <= durable {
			*ready = append(*ready, w.waiter)
		}
		return w.seq <= durable
	})
	return ready
}

func (ready *readyWaiters) notify() {
	for _, w := range *ready {
		w.Committed(nil)
	}
	clear(*ready)
	*ready = (*ready)[:0]
	readyPool.Put(ready)
}
