package server

import (
	"log/slog"
	"os"

	"skerry/ebpf"
	"skerry/internal/config"
	"skerry/internal/health"
	"skerry/server/internal/admin"
	"skerry/server/internal/monitor"
)

// attachProbes measures the whole process, so a broker inside another program loads none unless its
// configuration asks. Without an admin port nobody could read them.
func (b *Broker) attachProbes(cfg *config.Config, ownProcess bool) {
	on := ownProcess
	if cfg.Probes != nil {
		on = *cfg.Probes
	}
	b.probes = ebpf.Attach(cfg.DataDir, ebpf.Options{Off: !on || cfg.AdminAddress == "", Logger: b.log})
	b.onStop(b.probes.Close)
	if ownProcess {
		b.dropProbePrivileges()
	}
}

// onReport lets a subsystem fill in its section of each report. It must be called
// before serveAdmin, and add must not block.
func (b *Broker) onReport(add func(*health.Report)) { b.sections = append(b.sections, add) }

// serveAdmin starts the monitor and its HTTP side.
func (b *Broker) serveAdmin(cfg *config.Config, sources monitor.Sources) error {
	sources.Site, sources.MemoryLimit = b.site(cfg), cfg.MemoryLimit
	b.reportDamage(cfg, sources.Broker.Catalog)
	sources.Probes, sources.Sections = b.probes, b.sections
	sources.Forwarder, sources.Tiering = b.forwarder, b.tier != nil
	watching := monitor.Start(sources)
	defer b.monitor.Store(watching) // not before the admin port's certificate is among those that a report lists
	b.onStop(func() error {
		b.forwarder.Close() // it may be asking for a report
		watching.Close()
		return nil
	})
	if b.ports.admin == nil {
		return nil
	}

	web := admin.NewServer(watching, os.Getenv("SKERRY_PPROF") == "1")
	web.ErrorLog = slog.NewLogLogger(b.log.Handler(), slog.LevelDebug)
	socket, err := b.guardAdmin(cfg, web, sources.Broker)
	if err != nil {
		return err
	}
	b.onStop(admin.Serve(web, socket))
	return nil
}
