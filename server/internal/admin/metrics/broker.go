package metrics

import (
	"skerry/internal/health"
	"skerry/server/internal/admin/monitor"
)

var (
	brokerInfo     = gauge("info", "Always 1. The labels say what the broker is.", "version", "cluster_id", "site")
	ready          = gauge("ready", "1 while the broker takes writes.")
	findings       = gauge("findings", "Findings of `skerry doctor`, by their rule.", "rule", "severity")
	memoryResident = gauge("memory_resident_bytes", "Resident memory of the process.")
	memoryLimit    = gauge("memory_limit_bytes", "The setting `memory_limit`.")
	connections    = gauge("connections", "Open connections of Kafka clients.")
	maxConnections = gauge("connections_limit", "How many connections the broker accepts.")
)

func writeBroker(w writer, r *monitor.Reading) {
	w.value(brokerInfo, 1, r.Broker.Release, r.Broker.ClusterID, r.Broker.Site)
	w.flag(ready, r.Broker.Failure == "")
	if resident := r.Memory.ResidentBytes; resident != nil {
		w.value(memoryResident, float64(*resident))
	}
	w.value(memoryLimit, float64(r.Memory.LimitBytes))
	w.value(connections, float64(r.Broker.Connections))
	w.value(maxConnections, float64(r.Broker.MaxConnections))

	type kind struct {
		rule     string
		severity health.Severity
	}
	found := map[kind]float64{}
	for _, f := range r.Findings {
		found[kind{f.Rule, f.Severity}]++
	}
	for k, n := range found {
		w.value(findings, n, k.rule, string(k.severity))
	}
}
