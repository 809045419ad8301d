package server

import (
	"log/slog"
	"os"

	"golang.org/x/sys/unix"

	"skerry/ebpf"
	"skerry/internal/base/capability"
	"skerry/internal/health"
	"skerry/server/internal/admin"
	"skerry/server/internal/admin/monitor"
)

// attachProbes measures the whole process, so a broker inside another program loads none unless its
// configuration asks. Without an admin port nobody could read them.
func (b *Broker) attachProbes() error {
	on := b.options.OwnProcess
	if b.cfg.Probes != nil {
		on = *b.cfg.Probes
	}
	b.probes = ebpf.Attach(b.cfg.DataDir, ebpf.Options{Off: !on || b.cfg.AdminAddress == "", Logger: b.log})
	b.closeOnStop(b.probes)
	if !b.options.OwnProcess {
		return nil
	}
	if err := capability.Drop(unix.CAP_BPF, unix.CAP_PERFMON); err != nil {
		b.log.Warn("cannot give up CAP_BPF and CAP_PERFMON", "error", err)
	}
	return nil
}

// openMonitor leaves it to the admin port or the fleet's reports to set it watching. With neither, nothing is sampled.
func (b *Broker) openMonitor() error {
	b.monitor = monitor.New(monitor.Sources{
		Release: b.options.Version, Site: b.site(), Tiering: b.tier != nil, MemoryLimit: b.cfg.MemoryLimit,
		Disk: b.dir.Disk, Broker: &b.handlers, Connections: b.conns, Probes: b.probes, Forwarder: b.forwarder,
		Sections: []func(*health.Report){b.addSections},
	})
	b.onStop(b.monitor.Close)
	b.onStop(b.forwarder.Close) // first, as it may be asking for a report
	return nil
}

// reportForFleet returns nil while the broker starts.
func (b *Broker) reportForFleet() *health.Report {
	if !b.started.Load() {
		return nil
	}
	b.monitor.Watch()
	return &b.monitor.Read().Report
}

func (b *Broker) serveAdmin() error {
	if b.ports.admin == nil {
		return nil
	}
	b.monitor.Watch()
	web := admin.NewServer(b.monitor, b.actions(), os.Getenv("SKERRY_PPROF") == "1")
	web.ErrorLog = slog.NewLogLogger(b.log.Handler(), slog.LevelDebug)
	socket, err := b.guardAdmin(web)
	if err == nil {
		b.stops = append(b.stops, admin.Serve(web, socket))
	}
	return err
}
