// Package server runs a Skerry broker. A Go program can start one in its own tests:
//
//	broker, err := server.Start(server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Admin: "127.0.0.1:0"})
//	if err != nil {
//		t.Fatal(err)
//	}
//	defer broker.Close()
//	// Point a Kafka client at broker.Addr().
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"skerry/ebpf"
	"skerry/internal/catalog"
	"skerry/internal/certs"
	"skerry/internal/config"
	"skerry/internal/forward"
	"skerry/internal/group"
	"skerry/internal/health"
	"skerry/internal/memory"
	"skerry/internal/txn"
	"skerry/internal/uplink"
	"skerry/internal/vfs/osdisk"
	"skerry/server/internal/api"
	"skerry/server/internal/conn"
	"skerry/server/internal/monitor"
	"skerry/storage"
	"skerry/tiering"
)

// Options say how to start a broker. The zero value starts one with the defaults.
type Options struct {
	// ConfigFile is the path of a broker.toml, and Config is the text of one. Give at most one.
	ConfigFile, Config string
	// DataDir, Listen and Admin override the configuration, as the flags of
	// `skerry serve` do. Port 0 picks a free port.
	DataDir, Listen, Admin string
	// Site names the box, for a configuration that does not.
	Site string
	// ReadOnly serves what the site has put in the bucket, and takes no records.
	ReadOnly bool
	// Logger is nil to log nothing.
	Logger *slog.Logger
	// OwnProcess lets the broker set the Go runtime's memory limit, and load the eBPF probes.
	// Both concern the whole process.
	OwnProcess bool
	// Release is the version that the admin port reports.
	Release string
}

// Broker is a running broker.
type Broker struct {
	log    *slog.Logger
	ports  ports
	store  *storage.Store
	topics atomic.Pointer[catalog.Catalog]

	certificates []*certs.Server
	probes       *ebpf.Probes
	uplink       *uplink.Limiter
	tier         *tiering.Tier // nil without [tiering]
	restoring    bool          // it only fills its data directory, and does not serve
	forwarder    *forward.Forwarder
	monitor      atomic.Pointer[monitor.Monitor]
	sections     []func(*health.Report)

	reload reloader
	pulse  pulse
	// stops undo the start, last first.
	stops   []func() error
	stop    sync.Once
	stopErr error
}

// Start opens the data directory, recovers it if need be, and returns once the broker serves.
func Start(options Options) (*Broker, error) {
	cfg, err := options.load()
	if err != nil {
		return nil, err
	}
	b := &Broker{log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler))}
	b.reload.load, b.reload.started = options.load, cfg
	plan := planMemory(cfg)
	if options.OwnProcess {
		debug.SetMemoryLimit(plan.Heap)
	}
	if err := b.start(options, cfg, plan); err != nil {
		_ = b.Close() // the first error is the one that matters
		return nil, err
	}
	return b, nil
}

func (o Options) load() (*config.Config, error) {
	cfg, err := o.parse()
	if err == nil && o.Site != "" {
		err = nameSite(cfg, o.Site)
	}
	if err == nil && o.ReadOnly {
		err = makeReadOnly(cfg)
	}
	return cfg, err
}

func (o Options) parse() (*config.Config, error) {
	overrides := config.Overrides{DataDir: o.DataDir, Listen: o.Listen, Admin: o.Admin}
	switch {
	case o.Config != "" && o.ConfigFile != "":
		return nil, errors.New("both Config and ConfigFile are set")
	case o.Config != "":
		return config.Parse(o.Config, overrides)
	default:
		return config.Load(o.ConfigFile, overrides)
	}
}

func (b *Broker) start(options Options, cfg *config.Config, plan memory.Plan) error {
	b.attachProbes(cfg, options.OwnProcess)
	b.openUplink(cfg)
	if err := b.openTier(cfg, plan); err != nil {
		return err
	}
	disk, err := osdisk.Open(cfg.DataDir, cfg.IO, b.log)
	if err != nil {
		return err
	}
	b.onStop(disk.Close)
	if err := refuseUnfinishedRestore(disk); err != nil {
		return fmt.Errorf("data directory %s: %w", cfg.DataDir, err)
	}
	// Listening comes before recovery: clients then wait in the backlog instead of backing off.
	b.onStop(b.ports.close)
	if err := b.ports.listen(cfg); err != nil {
		return err
	}
	files, connections := shareDescriptors(cmp.Or(cfg.Kafka.MaxConnections, plan.Connections))
	stored := storageTiming(cfg)
	stored.FS, stored.Logger, stored.TailBytes, stored.OpenFiles = disk, b.log, plan.Tails, files
	stored.Scale, stored.OnDrop = plan.Scale, b.logDropped
	if options.ReadOnly {
		stored.Origin.Boot = storage.MirrorBoot
	}
	if err := b.openStore(stored); err != nil {
		return fmt.Errorf("data directory %s: %w", cfg.DataDir, err)
	}
	if options.OwnProcess {
		b.governMemory(plan)
	}

	handlers, err := b.openState(cfg)
	if err != nil {
		return fmt.Errorf("data directory %s: %w", cfg.DataDir, err)
	}
	server := conn.NewServer(conn.Options{
		Store: b.store, Memory: plan, MaxConnections: connections, MaxIdle: cfg.Kafka.ConnectionMaxIdle, Log: b.log,
	})
	b.onStop(func() error { server.Close(); return nil })
	b.followSettings(handlers, server, plan, files)
	if err := b.openUsers(cfg, handlers); err != nil {
		return err
	}
	if err := b.serveKafka(cfg, server, handlers); err != nil {
		return err
	}
	if err := b.serveAdmin(cfg, monitor.Sources{Release: options.Release, Disk: disk, Broker: handlers, Connections: server}); err != nil {
		return err
	}
	b.startTier()
	b.log.Info("ready", "listen", b.Addr(), "admin", b.AdminAddr(), "data_dir", cfg.DataDir, "io", disk.Backend())
	return nil
}

// openState reads the broker's own state from its logs.
func (b *Broker) openState(cfg *config.Config) (*api.Broker, error) {
	defer b.store.PauseRetention()() // until holds are set again
	topics, err := catalog.Open(b.store, cfg.Kafka, b.log)
	if err != nil {
		return nil, err
	}
	b.watchSpace(topics)
	if err = b.attachTier(cfg, topics); err == nil && !b.restoring {
		err = b.startForwarding(cfg, topics)
	}
	if err != nil {
		return nil, err
	}
	if err := b.store.Configured(context.Background()); err != nil {
		return nil, err
	}
	b.declareTopics(cfg, topics)
	groups, err := group.Open(b.store, topics, cfg.Kafka, b.log)
	if err != nil {
		return nil, err
	}
	b.onStop(func() error { groups.Close(); return nil })
	transactions, err := txn.Open(b.store, topics, groups, cfg.Kafka, b.log)
	if err != nil {
		return nil, err
	}
	b.onStop(func() error { transactions.Close(); return nil })
	shares, err := b.openShares(topics, groups)
	if err != nil {
		return nil, err
	}
	handlers := &api.Broker{
		Store: b.store, Catalog: topics, Groups: groups, Shares: shares, Transactions: transactions, DataDir: cfg.DataDir, Log: b.log,
	}
	return handlers, b.openAccess(cfg, topics, handlers)
}

func (b *Broker) onStop(stop func() error) { b.stops = append(b.stops, stop) }

// Addr is the address of the first listener, for Kafka clients.
func (b *Broker) Addr() string { return b.ports.kafka[0].socket.Addr().String() }

// AdminAddr is the address of the admin port, or empty if there is none.
func (b *Broker) AdminAddr() string {
	if b.ports.admin == nil {
		return ""
	}
	return b.ports.admin.Addr().String()
}

// Failed is closed when a write to the disk has failed. The broker then
// acknowledges nothing more. Close it and start it again, into recovery.
func (b *Broker) Failed() <-chan struct{} { return b.store.Failed() }

// Close sends the replies that are owed, makes everything durable and frees the
// data directory. It returns the failure of storage, if there was one.
func (b *Broker) Close() error {
	b.stop.Do(func() {
		b.reload.close()
		for _, stop := range slices.Backward(b.stops) {
			b.stopErr = errors.Join(b.stopErr, stop())
		}
	})
	return b.stopErr
}
