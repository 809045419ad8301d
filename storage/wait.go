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

// CommitLater has what is pending committed within a second, for writes that nobody waits for.
func (s *Store) CommitLater() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commitWithin(asyncWindow)
}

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

// Watcher wakes one reader when any of its logs grows or is deleted, or has had a download end.
type Watcher struct {
	store    *Store
	logs     []*Log
	woken    signal
	arrivals uint64 // the store's count at the last Reset
}

// NewWatcher returns a watcher of no logs.
func (s *Store) NewWatcher() *Watcher { return &Watcher{store: s, woken: newSignal()} }

// Woken receives a value after a change.
func (w *Watcher) Woken() <-chan struct{} { return w.woken }

// Watch adds a log. If that has already moved on from the high watermark seen, it wakes at once.
func (w *Watcher) Watch(l *Log, seen int64) {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	if !slices.Contains(l.watchers, w) {
		w.logs, l.watchers = append(w.logs, l), append(l.watchers, w)
	}
	if l.highWatermark != seen || l.deleted || l.arrival > w.arrivals {
		w.woken.send()
	}
}

// Reset forgets all logs and any wake-up.
func (w *Watcher) Reset() {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	for _, l := range w.logs {
		l.watchers = slices.DeleteFunc(l.watchers, func(other *Watcher) bool { return other == w })
	}
	clear(w.logs)
	w.logs, w.arrivals = w.logs[:0], w.store.tier.arrivals
	select {
	case <-w.woken:
	default:
	}
}

func (l *Log) wakeWatchers() {
	for _, w := range l.watchers {
		w.woken.send()
	}
}
