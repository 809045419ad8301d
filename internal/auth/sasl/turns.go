package sasl

import (
	"context"
	"sync"
	"time"
)

// turns runs costly work for strangers one piece at a time. Each host has one place in
// the queue, so a flood from one delays another's login by a single turn.
type turns struct {
	running chan struct{}

	mu    sync.Mutex
	hosts map[string]*place
}

type place struct {
	taken   chan struct{}
	wanters int
}

func newTurns() *turns {
	return &turns{running: make(chan struct{}, 1), hosts: map[string]*place{}}
}

// run rests after a failure for twice as long as the work took, which leaves wrong passwords a third of one core.
func (t *turns) run(ctx context.Context, host string, work func() error) error {
	p := t.join(host)
	defer t.leave(host, p)
	for _, turn := range []chan struct{}{p.taken, t.running} {
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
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

func (t *turns) join(host string) *place {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.hosts[host]
	if p == nil {
		p = &place{taken: make(chan struct{}, 1)}
		t.hosts[host] = p
	}
	p.wanters++
	return p
}

func (t *turns) leave(host string, p *place) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.wanters--; p.wanters == 0 {
		delete(t.hosts, host)
	}
}

// SlowFailure returns once delay has passed since a failed attempt began.
func SlowFailure(ctx context.Context, began time.Time, delay time.Duration) {
	ctx, cancel := context.WithDeadline(ctx, began.Add(delay))
	defer cancel()
	<-ctx.Done()
}
