package server

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"

	"skerry/ebpf"
	"skerry/internal/auth/certs"
	"skerry/internal/base/memory"
	"skerry/internal/broker"
	"skerry/internal/config"
	"skerry/internal/datadir"
	"skerry/server/internal/admin"
)

// Broker is a running broker. Its methods are safe for concurrent use.
type Broker struct {
	options     Options
	cfg         *config.Config // as it was at the start
	log         *slog.Logger
	plan        memory.Plan
	descriptors descriptors

	// These parts last as long as the process, and are in the order in which they start.
	probes       *ebpf.Probes
	dir          *datadir.Dir
	node         *broker.Node
	ports        ports
	certificates []*certs.Server
	admin        admin.Port

	term    *term
	awaited atomic.Uint64 // the commit that was unfinished at the last call of Alive
	reload  reloader
	stops   stops
	stop    sync.Once
	stopErr error
}

// Start opens the data directory, recovers it if need be, and returns once the broker serves.
func Start(options Options) (*Broker, error) {
	b, err := newBroker(options)
	if err != nil {
		return nil, err
	}
	if err := b.start(); err != nil {
		_ = b.Close() // the first error is the one that matters
		return nil, err
	}
	b.log.Info("ready", "listen", b.Addr(), "admin", b.AdminAddr(), "data_dir", b.cfg.DataDir, "io", b.dir.Backend())
	return b, nil
}

func newBroker(options Options) (*Broker, error) {
	cfg, err := options.origin().Load()
	if err != nil {
		return nil, err
	}
	b := &Broker{
		options: options, cfg: cfg, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)),
		plan: broker.PlanMemory(cfg),
	}
	b.descriptors, b.reload.current = shareDescriptors(cmp.Or(cfg.Kafka.MaxConnections, b.plan.Connections)), cfg
	return b, nil
}

// Addr is the host and port of the first listener, for Kafka clients.
func (b *Broker) Addr() string { return b.ports.kafka[0].socket.Addr().String() }

// AdminAddr is the host and port of the admin port, or empty if that is off.
func (b *Broker) AdminAddr() string {
	if b.ports.admin == nil {
		return ""
	}
	return b.ports.admin.Addr().String()
}

// Failed is closed when a write to the disk has failed. The broker then
// acknowledges nothing more. Close it and start it again, which recovers the logs.
func (b *Broker) Failed() <-chan struct{} { return b.node.Store.Failed() }

// Alive reports whether the broker has been getting its work done since the last call, for one
// watchdog that calls it seconds apart. It is false while one commit stays unfinished, and does not
// return while the broker is deadlocked. A broker that is idle, or refuses writes to a full disk, is alive.
func (b *Broker) Alive() bool {
	b.term.conns.Ping()
	b.term.state.Ping()
	awaited := uint64(b.node.Store.OldestAwaited())
	return b.awaited.Swap(awaited) != awaited || awaited == 0
}

// Close sends the replies that are owed, makes everything durable and frees the data
// directory. It returns the failure of storage, if there was one. Further calls return the same.
func (b *Broker) Close() error {
	b.stop.Do(func() {
		b.reload.close()
		b.stopErr = b.stops.run()
	})
	return b.stopErr
}
