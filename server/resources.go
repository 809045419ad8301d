package server

import (
	"cmp"
	"context"
	"runtime/debug"
	"sync"
	"syscall"

	"skerry/internal/base/memory"
	"skerry/internal/config"
)

func (b *Broker) limitHeap() error {
	if b.options.OwnProcess {
		debug.SetMemoryLimit(b.plan.Heap)
	}
	return nil
}

// governMemory lets the Go heap grow at the expense of the store's cache of recent records.
func (b *Broker) governMemory() error {
	if !b.options.OwnProcess {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	var governing sync.WaitGroup
	governing.Go(func() { memory.Govern(ctx, b.plan, func(bytes int64) { b.node.Store.YieldTails(ctx, bytes) }) })
	b.stops.add(func() { cancel(); governing.Wait() })
	return nil
}

// descriptors divides the process's limit, so that connections cannot take what storage needs.
type descriptors struct{ files, connections int }

func shareDescriptors(wantConnections int) descriptors {
	const maxFiles = 12_000
	available := availableDescriptors()
	connections := min(wantConnections, available*3/4)
	return descriptors{min(available-connections, maxFiles), connections}
}

func availableDescriptors() int {
	const spare = 128
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return max(int(min(limit.Cur, 1<<30))-spare, 2)
}

// connectionLimit applies max.connections within the descriptors that storage has left since the start.
func (b *Broker) connectionLimit(cfg *config.Config) int {
	wanted := cmp.Or(cfg.Kafka.MaxConnections, b.plan.Connections)
	return min(wanted, availableDescriptors()-b.descriptors.files)
}
