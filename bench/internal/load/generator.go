package load

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// Generator saturates a broker with ready-made Produce requests.
//
// It shares the processor with the broker, so it is one epoll loop on raw
// sockets: a goroutine for each connection would add a failed read and a trip
// through the scheduler to every exchange.
type Generator struct {
	script  *script
	poller  int
	senders []*sender
}

// Limit ends a run after a time, a number of requests or an amount of batches. Set one field.
type Limit struct {
	Duration time.Duration
	Requests int64
	Bytes    int64
}

// Connect prepares the requests and opens the connections.
func Connect(topic Topic, shape Shape) (*Generator, error) {
	poller, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll: %w", err)
	}
	g := &Generator{script: newScript(topic, shape), poller: poller}
	for i := range shape.Connections {
		s, err := newSender(g.script, poller, i)
		if err != nil {
			g.Close()
			return nil, fmt.Errorf("connection %d to %s: %w", i+1, topic.Addr, err)
		}
		g.senders = append(g.senders, s)
	}
	return g, nil
}

// Close closes the connections.
func (g *Generator) Close() {
	for _, s := range g.senders {
		_ = unix.Close(s.socket)
	}
	_ = unix.Close(g.poller)
}

// Run keeps every window full until the limit, and then waits for the last replies.
func (g *Generator) Run(ctx context.Context, limit Limit) (*Receipt, error) {
	requestBytes := int64(g.script.batchBytes * g.script.BatchesPerRequest)
	r := run{
		receipt: &Receipt{Topic: g.script.topic, spans: make([]span, g.script.Partitions)},
		allowed: math.MaxInt64,
	}
	if limit.Duration == 0 {
		r.allowed = limit.Requests + (limit.Bytes+requestBytes-1)/requestBytes
	}
	start := time.Now()
	if err := g.loop(ctx, &r, start, limit.Duration); err != nil {
		return nil, fmt.Errorf("produce to %s: %w", g.script.topic.Name, err)
	}
	r.receipt.Elapsed = time.Since(start)
	r.receipt.Bytes = r.receipt.Requests * requestBytes
	r.receipt.Records = r.receipt.Requests * int64(g.script.BatchesPerRequest*g.script.RecordsPerBatch)
	return r.receipt, nil
}

// run is the state that the senders share during Run.
type run struct {
	receipt       *Receipt
	sent, allowed int64 // requests
}

func (g *Generator) loop(ctx context.Context, r *run, start time.Time, duration time.Duration) error {
	const pollMillis = 100 // how soon an interrupt is noticed
	for _, s := range g.senders {
		if err := s.send(r); err != nil {
			return err
		}
	}
	events := make([]unix.EpollEvent, len(g.senders))
	for lastEvent := time.Duration(0); r.receipt.Requests < r.sent; {
		n, err := unix.EpollWait(g.poller, events, pollMillis)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		now := time.Since(start)
		switch {
		case err != nil:
			return fmt.Errorf("epoll: %w", err)
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case n > 0:
			lastEvent = now
		case now-lastEvent > stallTimeout:
			return fmt.Errorf("%d requests got no reply in %s", r.sent-r.receipt.Requests, stallTimeout)
		}
		if duration > 0 && now >= duration {
			r.allowed = r.sent
		}
		for _, event := range events[:n] {
			if err := g.senders[event.Fd].serve(r, event.Events); err != nil {
				return err
			}
		}
	}
	return nil
}
