package metrics

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/server/internal/admin/monitor"
	"skerry/server/internal/conn"
)

var (
	requests      = counter("requests_total", "Requests received.", "api")
	requestErrors = counter("request_errors_total",
		"Error codes in responses, counting each partition or other entry that has one.", "api", "error")
	producedRecords = counter("produced_records_total", "Records accepted from producers, without duplicates.")
	producedBytes   = counter("produced_bytes_total", "Bytes of the batches accepted from producers.")
	produceTime     = histogram("produce_duration_seconds",
		"Time from reading a Produce request until its reply was written.")
	produceStages = histogram("produce_stage_duration_seconds", "Produce latency by stage: "+
		"`queue` until its commit goes to the disk, `disk` until that is durable, and then `reply`.", "stage")
	fetchedBytes = counter("fetched_bytes_total",
		"Bytes of records sent to consumers, by path: `memory`, `sendfile`, `copy` or `bucket`.", "path")
)

func writeRequests(w writer, r *monitor.Reading) {
	for api, n := range r.Requests.Requests {
		w.value(requests, float64(n), api.Name())
	}
	failures := map[[2]string]uint64{} // codes that kerr does not know share a name
	for failure, n := range r.Requests.Errors {
		failures[[2]string{failure.API.Name(), kerr.TypedErrorForCode(failure.Code).Message}] += n
	}
	for labels, n := range failures {
		w.value(requestErrors, float64(n), labels[:]...)
	}
	w.value(producedRecords, float64(r.Requests.ProducedRecords))
	w.value(producedBytes, float64(r.Requests.ProducedBytes))

	c := &r.Connections
	w.counts(produceTime, inSeconds, c.Acks)
	w.counts(produceStages, inSeconds, c.Queue, "queue")
	w.counts(produceStages, inSeconds, c.Disk, "disk")
	w.counts(produceStages, inSeconds, c.Reply, "reply")
	for path, n := range c.Fetched {
		w.value(fetchedBytes, float64(n), conn.Path(path).String())
	}
}
