// Package metrics writes a monitor's reading in Prometheus's format. Each part of the
// broker has a file here, which declares its metrics and says where their values are.
package metrics

import (
	"fmt"
	"hash/fnv"
	"net/http"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"skerry/internal/base/meter"
	"skerry/server/internal/admin/monitor"
)

// parts is everything that is exported. A figure that is not known is not written.
var parts = []func(writer, *monitor.Reading){
	writeBroker,
	writeRequests,
	writeStorage,
	writeRoom,
	writeTiering,
	writeTopics,
	writeGroups,
	writeQueues,
	writeKernel,
	writeForwarding,
	writeSecurity,
	writeDamage,
	writeAccess,
}

// Handler serves /metrics. It takes no memory until it is first asked.
func Handler(read func() *monitor.Reading) http.Handler {
	const maxScrapes = 4
	handler := sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collector(read), collectors.NewGoCollector(),
			collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) })
}

type collector func() *monitor.Reading

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, m := range declared {
		out <- m.desc
	}
}

func (read collector) Collect(out chan<- prometheus.Metric) {
	reading := read()
	for _, write := range parts {
		write(out, reading)
	}
}

// metric is a family of series.
type metric struct {
	name, kind, help string
	labels           []string
	desc             *prometheus.Desc
}

// declared is every metric. The tests hold the manual, the alerts and the dashboard to it.
var declared []*metric

func declare(kind, name, help string, labels []string) *metric {
	m := &metric{name: "skerry_" + name, kind: kind, help: help, labels: labels}
	m.desc = prometheus.NewDesc(m.name, help, labels, nil)
	declared = append(declared, m)
	return m
}

func counter(name, help string, labels ...string) *metric {
	return declare("counter", name, help, labels)
}
func gauge(name, help string, labels ...string) *metric { return declare("gauge", name, help, labels) }
func histogram(name, help string, labels ...string) *metric {
	return declare("histogram", name, help, labels)
}

type writer chan<- prometheus.Metric

func (w writer) value(m *metric, value float64, labels ...string) {
	kind := prometheus.GaugeValue
	if m.kind == "counter" {
		kind = prometheus.CounterValue
	}
	w <- prometheus.MustNewConstMetric(m.desc, kind, value, labels...)
}

// known writes a value unless it is nil.
func (w writer) known(m *metric, value *float64, labels ...string) {
	if value != nil {
		w.value(m, *value, labels...)
	}
}

func (w writer) flag(m *metric, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	w.value(m, value, labels...)
}

// scale says which of a histogram's buckets, whose bounds are powers of two, are written, and in what unit.
type scale struct {
	first, last int
	perUnit     float64
}

var (
	inSeconds = scale{3, 24, 1e6} // from 8 µs to 17 s
	inBytes   = scale{7, 24, 1}   // from 128 B to 16 MiB
)

// buckets writes a histogram whose sum is in the unit of its name.
func (w writer) buckets(m *metric, s scale, counts []uint64, sum float64, labels ...string) {
	bounds, total := make(map[float64]uint64, s.last-s.first+1), uint64(0)
	for i, n := range counts {
		total += n
		if s.first <= i && i <= s.last {
			bounds[meter.Bound(i)/s.perUnit] = total
		}
	}
	w <- prometheus.MustNewConstHistogram(m.desc, total, sum, bounds, labels...)
}

func (w writer) counts(m *metric, s scale, counts meter.Counts, labels ...string) {
	w.buckets(m, s, counts.Buckets[:], float64(counts.Sum)/s.perUnit, labels...)
}

const (
	// maxListed is how many topics, and how many groups, have series of their own. The rest share
	// one set of gauges, and have no counters, since a shared counter would jump whenever the set changed.
	maxListed = 100
	others    = "(others)"

	maxLabelBytes = 255
)

// label makes a label's value of a name that somebody else chose. Different names stay different.
func label(name string) string {
	const mark = "...#"
	if name != others && len(name) <= maxLabelBytes && utf8.ValidString(name) && !strings.Contains(name, mark) {
		return name
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	return fmt.Sprintf("%s%s%016x",
		strings.ToValidUTF8(name[:min(len(name), maxLabelBytes-len(mark)-16)], "?"), mark, hash.Sum64())
}
