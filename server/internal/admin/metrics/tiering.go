package metrics

import "skerry/server/internal/admin/monitor"

var (
	tieringUp      = gauge("tiering_up", "1 unless the last attempt to use the bucket failed.")
	tieringFenced  = gauge("tiering_fenced", "1 if the prefix is another box's.")
	uploadBacklog  = gauge("tiering_backlog_bytes", "Bytes that the bucket lacks, and that a restore would lose.")
	uploadAge      = gauge("tiering_backlog_age_seconds", "Age of the oldest record in the backlog.")
	uploadDrain    = gauge("tiering_until_drained_seconds", "Time until the backlog is gone, while it falls.")
	uploadInterval = gauge("tiering_upload_interval_seconds", "The setting `upload_interval`.")
	bucketRequests = counter("tiering_requests_total",
		"Requests to the bucket, with retries: `put`, `get`, `list` or `delete`.", "op")
	bucketErrors   = counter("tiering_request_errors_total", "Bucket requests that failed or stalled.")
	bucketSent     = counter("tiering_sent_bytes_total", "Payload sent to the bucket.")
	bucketReceived = counter("tiering_received_bytes_total", "Payload received from the bucket.")
	bucketCache    = counter("tiering_cache_reads_total",
		"Reads of tiered data: `hit` if it was in memory, and `miss` if the reader had to wait.", "outcome")

	bucketProven   = gauge("tiering_proven_timestamp_seconds", "When the bucket last passed a scrub or a verification.")
	bucketUnproven = gauge("tiering_proof_failed", "1 while the bucket is known to have lost records or a manifest.")
)

func writeTiering(w writer, r *monitor.Reading) {
	t := r.Tiering
	if t == nil {
		return
	}
	w.flag(tieringUp, t.Problem == "")
	w.flag(bucketUnproven, t.Proof.Problem != "")
	if at := t.Proof.ProvenAt; at != nil {
		w.value(bucketProven, float64(at.Unix()))
	}
	if !t.ReadOnly {
		w.flag(tieringFenced, t.Fenced)
		w.value(uploadBacklog, float64(t.BacklogBytes))
		w.value(uploadAge, t.BacklogSeconds)
		w.known(uploadDrain, t.SecondsUntilDrained)
		w.value(uploadInterval, t.UploadIntervalSeconds)
	}
	for op, count := range t.Traffic.Requests {
		w.value(bucketRequests, float64(count), op)
	}
	w.value(bucketErrors, float64(t.Traffic.Failures))
	w.value(bucketSent, float64(t.Traffic.SentBytes))
	w.value(bucketReceived, float64(t.Traffic.ReceivedBytes))
	w.value(bucketCache, float64(t.Traffic.CacheHits), "hit")
	w.value(bucketCache, float64(t.Traffic.CacheMisses), "miss")
}
