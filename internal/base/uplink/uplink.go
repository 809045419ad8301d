// Package uplink shares one bandwidth cap among all that the broker sends off the box: uploads and forwarding.
//
// A [Limiter] is a token bucket with a queue in front of it. A sender calls [Limiter.Wait] before it writes, or writes
// through [Limiter.Limit]. Bytes are granted a chunk at a time. Senders of a higher priority go first, and senders of
// one priority are served round-robin. A Limiter has no goroutine: a timer serves the queue.
package uplink

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Priority orders the senders that wait. The zero value is Normal.
type Priority int

const (
	Bulk   Priority = iota - 1 // housekeeping, which can wait for ever
	Normal                     // records
	Urgent                     // small things that others wait for, and records marked as urgent
)

type priorityKey struct{}

// WithPriority sets the priority of what is sent under a context.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, p)
}

// A chunk is this fraction of a second's bytes. Its size bounds both a burst and an urgent sender's wait.
const chunksPerSecond = 20

// A Limiter holds senders to a rate, and is safe for concurrent use. A nil Limiter lets everything pass.
type Limiter struct {
	sent      atomic.Int64
	bandwidth atomic.Int64

	mu      sync.Mutex
	tokens  *rate.Limiter
	waiting []*sender // by priority, then arrival
	timer   *time.Timer
}

type sender struct {
	priority Priority
	left     int
	done     chan struct{}
}

// New returns a limiter for a bandwidth in bytes a second. Zero means no cap.
func New(bandwidth int64) *Limiter {
	l := &Limiter{}
	l.SetBandwidth(bandwidth)
	return l
}

// SetBandwidth changes the cap, also for those who are waiting.
func (l *Limiter) SetBandwidth(bandwidth int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bandwidth.Store(bandwidth)
	l.tokens = rate.NewLimiter(rate.Inf, 0)
	if bandwidth > 0 {
		// The bucket holds two chunks, so that a timer that fires late costs no bandwidth.
		l.tokens = rate.NewLimiter(rate.Limit(bandwidth), 2*l.ChunkBytes())
	}
	l.serve()
}

// Bandwidth is the cap in bytes a second, or 0.
func (l *Limiter) Bandwidth() int64 {
	if l == nil {
		return 0
	}
	return l.bandwidth.Load()
}

// Sent is the number of bytes let through so far.
func (l *Limiter) Sent() int64 {
	if l == nil {
		return 0
	}
	return l.sent.Load()
}

// ChunkBytes is the most that a stream should ask for at once, for its bytes to flow evenly.
func (l *Limiter) ChunkBytes() int {
	const most = 1 << 30
	if bandwidth := l.Bandwidth(); bandwidth > 0 {
		return int(min(max(bandwidth/chunksPerSecond, 1), most/2))
	}
	return most
}

// Wait returns once n bytes may be sent. It fails only when the context ends.
func (l *Limiter) Wait(ctx context.Context, n int) error {
	if l == nil {
		return nil
	}
	if l.Bandwidth() > 0 {
		priority, _ := ctx.Value(priorityKey{}).(Priority)
		s := &sender{priority: priority, left: n, done: make(chan struct{})}
		l.change(func() { l.enqueue(s) })
		select {
		case <-s.done:
		case <-ctx.Done():
			l.change(func() { l.waiting = slices.DeleteFunc(l.waiting, func(w *sender) bool { return w == s }) })
			return ctx.Err()
		}
	}
	l.sent.Add(int64(n))
	return nil
}

func (l *Limiter) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	l.serve()
}

func (l *Limiter) enqueue(s *sender) {
	at := slices.IndexFunc(l.waiting, func(w *sender) bool { return w.priority < s.priority })
	if at < 0 {
		at = len(l.waiting)
	}
	l.waiting = slices.Insert(l.waiting, at, s)
}

// serve grants chunks while there are tokens, and then sets the timer for the next chunk.
func (l *Limiter) serve() {
	if l.timer != nil {
		l.timer.Stop()
	}
	for now := time.Now(); len(l.waiting) > 0; {
		s := l.waiting[0]
		chunk := min(s.left, l.ChunkBytes())
		if !l.tokens.AllowN(now, chunk) {
			seconds := (float64(chunk) - l.tokens.TokensAt(now)) / float64(l.tokens.Limit())
			l.timer = time.AfterFunc(time.Duration(seconds*float64(time.Second))+time.Microsecond,
				func() { l.change(func() {}) })
			return
		}
		l.waiting = slices.Delete(l.waiting, 0, 1)
		if s.left -= chunk; s.left > 0 {
			l.enqueue(s)
		} else {
			close(s.done)
		}
	}
}
