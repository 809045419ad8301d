package metrics

import "skerry/server/internal/monitor"

var (
	uploadBacklog  = gauge("tiering_backlog_bytes", "Bytes that the bucket lacks, and that a restore would lose.")
	uploadAge      = gauge("tiering_backlog_seconds", "How long the oldest of those has waited.")
	uploadInterval = gauge("tiering_upload_interval_seconds", "The setting `upload_interval`.")
	bucketFailing  = gauge("tiering_failing_seconds", "How long the bucket has been failing, or 0.")
	bucketFenced   = gauge("tiering_fenced", "1 if the prefix is another box's.")
	bucketRequests = counter("bucket_requests_total", "Requests to the bucket, with retries: `put`, `get`, `list` or `delete`.", "op")
	bucketFailures = counter("bucket_failures_total", "Those that failed or stalled.")
	bucketBytes    = counter("bucket_bytes_total", "Payload `sent` to the bucket and `received` from it.", "direction")
	bucketCache    = counter("bucket_cache_reads_total", "Reads of tiered data: `hit` if it was in memory, and `miss` if the reader had to wait.", "result")
)

func writeTiering(w writer, r *monitor.Reading) {
	t := r.Tiering
	if t == nil {
		return
	}
	if !t.ReadOnly {
		w.value(uploadBacklog, float64(t.BacklogBytes))
		w.value(uploadAge, t.BacklogSeconds)
		w.value(uploadInterval, t.UploadIntervalSeconds)
		w.flag(bucketFenced, t.Fenced)
	}
	w.value(bucketFailing, t.ProblemSeconds)
	for op, count := range t.Traffic.Requests {
		w.value(bucketRequests, float64(count), op)
	}
	w.value(bucketFailures, float64(t.Traffic.Failures))
	w.value(bucketBytes, float64(t.Traffic.SentBytes), "sent")
	w.value(bucketBytes, float64(t.Traffic.ReceivedBytes), "received")
	w.value(bucketCache, float64(t.Traffic.CacheHits), "hit")
	w.value(bucketCache, float64(t.Traffic.CacheMisses), "miss")
}
