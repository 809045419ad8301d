package forward

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/base/retry"
	"skerry/internal/base/uplink"
	"skerry/internal/forward/upstream"
	"skerry/internal/health"
)

// fleetTopic dates each report by the upstream's clock, since the box's may be anywhere.
var fleetTopic = upstream.TopicSpec{Name: health.FleetTopic, Partitions: 1, Compact: "compact",
	Settings: []upstream.Setting{
		{Name: "message.timestamp.type", Values: []string{"LogAppendTime"}},
		upstream.SmallSegments,
	}}

// reportStatus sends the broker's report at each interval. It has its own client, so that it can report a route that is
// stuck.
func (r *route) reportStatus(ctx context.Context) {
	var failure string
	backoff := retry.Backoff{Min: firstRetry, Max: health.FleetInterval}
	for {
		sent, err := r.sendReports(ctx)
		if sent {
			backoff.Reset()
			failure = ""
		}
		if ctx.Err() == nil && err.Error() != failure {
			failure = err.Error()
			r.log.Warn("cannot send this site's status upstream", "reason", failure)
		}
		if backoff.Wait(ctx) != nil {
			return
		}
	}
}

// sendReports sends reports until one fails. A report is never queued, because the next one replaces it.
func (r *route) sendReports(ctx context.Context) (sent bool, err error) {
	up, err := r.connect(uplink.WithPriority(ctx, math.MaxInt), kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.GzipCompression()))
	if err != nil {
		return false, err
	}
	defer up.Disconnect()
	for {
		wait := pollInterval
		if report := r.f.Report(); report != nil {
			if err := r.sendReport(ctx, up, report, !sent); err != nil {
				return sent, up.Explain(err)
			}
			sent, wait = true, health.FleetInterval
		}
		if err := retry.Sleep(ctx, wait); err != nil {
			return sent, err
		}
	}
}

func (r *route) sendReport(ctx context.Context, up *upstream.Client, report *health.Report, first bool) error {
	ctx, cancel := context.WithTimeout(ctx, health.FleetInterval-time.Second)
	defer cancel()
	if first {
		if _, err := up.EnsureTopic(ctx, fleetTopic); err != nil {
			return err
		}
	}
	value, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return up.ProduceSync(ctx, &kgo.Record{Topic: health.FleetTopic, Key: []byte(r.f.Site), Value: value}).FirstErr()
}
