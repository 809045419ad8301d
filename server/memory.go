package server

import (
	"context"
	"sync"

	"skerry/internal/memory"
)

// governMemory lets the Go heap grow at the expense of the tails.
func (b *Broker) governMemory(plan memory.Plan) {
	ctx, cancel := context.WithCancel(context.Background())
	var governing sync.WaitGroup
	governing.Go(func() { memory.Govern(ctx, plan, func(bytes int64) { b.store.YieldTails(ctx, bytes) }) })
	b.onStop(func() error { cancel(); governing.Wait(); return nil })
}
