package sasl

import (
	"context"
	"sync"
	"time"

	"skerry/internal/base/retry"
)

// A hashQueue hashes the passwords of unauthenticated clients one at a time, since each takes milliseconds of CPU.
// Each host has one slot in the queue, so a flood from one host delays the login of another by a single hash.
type hashQueue struct {
	running chan struct{}

	mu    sync.Mutex
	hosts map[string]*hostSlot
}

type hostSlot struct {
	taken   chan struct{}
	callers int
}

func newHashQueue() *hashQueue {
	return &hashQueue{running: make(chan struct{}, 1), hosts: map[string]*hostSlot{}}
}

// run does the work once the host is at the head of the queue. After a failure it sleeps for twice as long as the work
// took, which limits wrong passwords to a third of one core.
func (q *hashQueue) run(ctx context.Context, host string, work func() error) error {
	slot := q.join(host)
	defer q.leave(host, slot)
	for _, semaphore := range []chan struct{}{slot.taken, q.running} {
		select {
		case semaphore <- struct{}{}:
			defer func() { <-semaphore }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	start := time.Now()
	err := work()
	if err != nil {
		time.Sleep(2 * time.Since(start))
	}
	return err
}

func (q *hashQueue) join(host string) *hostSlot {
	q.mu.Lock()
	defer q.mu.Unlock()
	slot := q.hosts[host]
	if slot == nil {
		slot = &hostSlot{taken: make(chan struct{}, 1)}
		q.hosts[host] = slot
	}
	slot.callers++
	return slot
}

func (q *hashQueue) leave(host string, slot *hostSlot) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if slot.callers--; slot.callers == 0 {
		delete(q.hosts, host)
	}
}

// SlowFailure returns once delay has passed since a failed attempt began.
func SlowFailure(ctx context.Context, began time.Time, delay time.Duration) {
	_ = retry.Sleep(ctx, time.Until(began.Add(delay)))
}
