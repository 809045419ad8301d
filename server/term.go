package server

import (
	"cmp"
	"sync/atomic"

	"skerry/internal/broker"
	"skerry/internal/broker/exposure"
	"skerry/internal/health"
	"skerry/server/internal/admin/monitor"
	"skerry/server/internal/conn"
	"skerry/server/internal/kafka"
)

// A term is a broker.State and everything that serves it. It can be closed and another opened while the process runs:
// the sockets stay open meanwhile, so new clients wait in the backlog.
type term struct {
	state    *broker.State
	exposure exposure.Guard
	kafka    *kafka.Server
	conns    *conn.Server
	monitor  atomic.Pointer[monitor.Monitor] // nil while the term opens
	stops    stops
}

// openTerm reads the state from the store, and starts to serve it.
func (b *Broker) openTerm() (err error) {
	t, cfg := &term{}, b.reload.current
	b.term = t
	if t.state, err = b.node.OpenState(broker.Options{Config: cfg, Report: t.report}); err != nil {
		return err
	}
	t.stops.add(t.state.Close)
	if exposed := b.options.exposedListeners(b.cfg); len(exposed) > 0 {
		interval := b.cfg.Tiering.UploadInterval
		t.stops.add(t.exposure.Follow(exposed, b.node.Bucket, t.state.Tier.Site, interval, b.log))
	}
	if err := b.serveKafka(t); err != nil {
		return err
	}
	// Without an admin port or reports to a fleet, nothing asks the monitor, and it takes no samples.
	m := monitor.New(monitor.Sources{
		Release: b.options.Version, Config: cfg, Dir: b.dir, State: t.state, Kafka: t.kafka,
		Connections: t.conns, Probes: b.probes, Certificates: b.certificates,
		Finish: func(r *health.Report) {
			r.Broker.RestartKeys = *cmp.Or(b.reload.pending.Load(), new([]string))
			if r.Tiering != nil {
				r.Tiering.ClosedListeners = t.exposure.Report()
			}
		},
	})
	t.monitor.Store(m)
	t.stops.add(m.Close)
	if b.ports.admin != nil {
		b.admin.Attach(m)
		t.stops.add(b.admin.Detach)
	}
	t.state.StartUploads()
	t.stops.add(b.node.StopRemoteReads) // so that no client is left waiting for the bucket
	return nil
}

// closeTerm sends the replies that are owed, disconnects every client and closes the state.
func (b *Broker) closeTerm() error { return b.term.stops.run() }

func (t *term) report() *health.Report {
	if m := t.monitor.Load(); m != nil {
		return m.Report()
	}
	return nil
}
