package tiering

import (
	"errors"
	"time"

	"skerry/internal/health"
	"skerry/tiering/internal/bucket"
	"skerry/tiering/internal/tier"
	"skerry/tiering/internal/writer"
)

// maxGaps keep a report short.
const maxGaps = 16

// Status does no I/O. Its forecast of the backlog comes from the earlier calls.
func (t *Tier) Status() *health.Tiering {
	s, settings := t.rounds.Status(), t.options.Settings
	status := &health.Tiering{
		Bucket:   settings.Endpoint + "/" + settings.Bucket + "/" + settings.PrefixFor(s.Site),
		ReadOnly: s.ReadOnly, UploadIntervalSeconds: s.UploadInterval.Seconds(), BandwidthCap: t.options.Uplink.Bandwidth(),
		Reaches: s.Reaches, UpToDate: s.PendingBytes == 0 && s.Manifest > 0 && s.LastError == nil,
		BacklogBytes: s.PendingBytes, BacklogSeconds: s.PendingAge.Seconds(),
		Fenced: s.Fenced, Traffic: traffic(t.s3.Stats(), &s),
	}
	if t.recaller != nil {
		status.Download = t.recaller.Status()
	}
	if rules := t.rules.Load(); rules != nil {
		status.Rules = *rules
	}
	status.Proof.Problem, status.GapCount = s.Unproven, len(s.Gaps)
	status.Gaps = t.locate(s.Gaps[:min(len(s.Gaps), maxGaps)])
	if !s.ProvenAt.IsZero() {
		status.Proof.ProvenAt = &s.ProvenAt
	}
	if s.ReadError != nil {
		status.ReadProblem = s.ReadError.Error()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.LastError == nil {
		status.SecondsUntilDrained = t.drain.Forecast(time.Now(), s.PendingBytes)
	} else {
		t.drain = health.Drain{}
		status.Problem, status.ProblemSeconds = s.LastError.Error(), time.Since(s.FailingSince).Seconds()
		status.Stranded = errors.Is(s.LastError, writer.ErrStranded)
		status.Lasting = s.Fenced || status.Stranded || bucket.Lasting(s.LastError)
	}
	return status
}

func traffic(link bucket.Stats, s *tier.Status) health.BucketTraffic {
	requests := map[string]int64{}
	for op, count := range link.Requests {
		requests[bucket.Op(op).String()] = count
	}
	return health.BucketTraffic{
		Requests: requests, Failures: link.Failures, SentBytes: link.BytesSent, ReceivedBytes: link.BytesReceived,
		CacheHits: s.Cache.Hits, CacheMisses: s.Cache.Misses,
	}
}
