package tiering

import (
	"sync"
	"time"

	"skerry/internal/health"
	"skerry/tiering/internal/bucket"
)

// Reporter returns a function that gives the tier's section of a health report.
// Its forecast of the backlog comes from its own earlier calls.
func (t *Tier) Reporter() func() *health.Tiering {
	var mu sync.Mutex
	var drain health.Drain
	return func() *health.Tiering {
		s := t.Status()
		section := &health.Tiering{
			Bucket:   t.settings.Endpoint + "/" + t.settings.Bucket + "/" + t.settings.PrefixFor(s.Site),
			ReadOnly: s.ReadOnly, UploadIntervalSeconds: t.uploadInterval().Seconds(),
			UpToDate:     s.PendingBytes == 0 && s.Manifest > 0 && s.LastError == nil,
			BacklogBytes: s.PendingBytes, BacklogSeconds: s.PendingAge.Seconds(),
			Reaches: s.Reaches, Fenced: s.Fenced, Traffic: s.traffic(),
		}
		mu.Lock()
		defer mu.Unlock()
		if s.LastError == nil {
			section.SecondsUntilDrained = drain.Forecast(time.Now(), s.PendingBytes)
		} else {
			drain = health.Drain{}
			section.Problem, section.ProblemSeconds = s.LastError.Error(), time.Since(s.FailingSince).Seconds()
			section.Lasting = s.Fenced || bucket.Lasting(s.LastError)
		}
		return section
	}
}

func (s Status) traffic() health.BucketTraffic {
	requests := map[string]int64{}
	for op, count := range s.Bucket.Requests {
		requests[bucket.Op(op).String()] = count
	}
	return health.BucketTraffic{
		Requests: requests, Failures: s.Bucket.Failures, SentBytes: s.Bucket.BytesSent, ReceivedBytes: s.Bucket.BytesReceived,
		CacheHits: s.Cache.Hits, CacheMisses: s.Cache.Misses,
	}
}
