package forward

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog"
	"skerry/internal/health"
)

// Kafka's defaults stand in where the upstream does not tell its own.
const (
	usualRetentionMillis       = 7 * 24 * 3600 * 1000
	usualDeleteRetentionMillis = 24 * 3600 * 1000
)

// A retention is how long a topic keeps records. A bound of -1 is none.
type retention struct {
	known             bool
	deletes, compacts bool
	millis, bytes     int64
	appendTime        bool // it gives each record its own time
}

func retentionOf(local *catalog.Topic) retention {
	r := retention{known: true, deletes: local.Log.Delete, compacts: local.Log.Compact, millis: -1, bytes: -1}
	if r.deletes {
		r.millis, r.bytes = local.Log.RetentionMillis, local.Log.RetentionBytes
	}
	return r
}

// retention is not known if the user may not see the topic's settings, or the upstream has none to show.
func (u *upstream) retention(ctx context.Context, topic string) (retention, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
		ConfigNames: []string{"cleanup.policy", "retention.ms", "retention.bytes", "message.timestamp.type"},
	}}
	r := retention{millis: -1, bytes: -1}
	response, err := request.RequestWith(ctx, u.Client)
	if err != nil && !isTooOld(err) {
		return r, err
	}
	if err != nil || len(response.Resources) != 1 {
		return r, nil
	}
	values := map[string]string{}
	for _, c := range response.Resources[0].Configs {
		if c.Value != nil {
			values[c.Name] = *c.Value
		}
	}
	r.appendTime = values["message.timestamp.type"] == "LogAppendTime"
	policy := values["cleanup.policy"]
	r.known, r.deletes, r.compacts = policy != "", strings.Contains(policy, "delete"), strings.Contains(policy, "compact")
	if r.deletes {
		r.millis, r.bytes = numberOr(values["retention.ms"], -1), numberOr(values["retention.bytes"], -1)
	}
	return r, nil
}

func numberOr(text string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	return otherwise
}

func (r retention) expires(age time.Duration) bool {
	return r.known && r.millis >= 0 && age.Milliseconds() > r.millis
}

func isLess(bound, other int64) bool { return bound >= 0 && (other < 0 || bound < other) }

// shortfall says how an upstream topic keeps less than its source, or is empty.
func (r retention) shortfall(source retention, oneToOne bool) string {
	switch {
	case !r.known:
		return ""
	case r.compacts && !source.compacts:
		return "it is compacted, and its source is not"
	case r.compacts && !oneToOne:
		return "it is compacted and shared, so the keys of one source erase another's"
	case isLess(r.millis, source.millis):
		return fmt.Sprintf("its retention.ms is %d, and its source keeps records %s", r.millis, keptFor(source.millis))
	case isLess(r.bytes, source.bytes):
		return fmt.Sprintf("its retention.bytes is %d, which is less than its source's", r.bytes)
	}
	return ""
}

func keptFor(millis int64) string {
	if millis < 0 {
		return "for ever"
	}
	return "for " + health.Seconds(float64(millis)/1000)
}

// compactsUpstream is false where sources share a topic, since compaction would let the keys of one erase another's.
func (r *route) compactsUpstream(local *catalog.Topic) bool { return local.Log.Compact && r.OneToOne() }

// wantedCopy is an upstream topic that takes all that its source does, and keeps it at least as long.
func wantedCopy(name string, local *catalog.Topic, compact bool, maxRecordBytes int) wantedTopic {
	only := func(n int64) []string { return []string{strconv.FormatInt(n, 10)} }
	want, source := wantedTopic{name: name, partitions: int32(len(local.Partitions))}, retentionOf(local)
	if compact {
		if want.compact = "compact"; source.deletes {
			want.compact = "compact,delete"
		}
	}
	if want.compact != "compact" {
		want.atLeast = []floor{
			{"retention.ms", source.millis, usualRetentionMillis},
			{"retention.bytes", source.bytes, -1},
		}
	}
	if want.compact != "" {
		want.atLeast = append(want.atLeast,
			floor{"delete.retention.ms", local.Log.DeleteRetentionMillis, usualDeleteRetentionMillis},
			floor{"min.compaction.lag.ms", local.Log.MinCompactionLagMillis, 0})
	}
	largest := min(local.Rules.MaxBatchBytes, maxRecordBytes)
	want.settings = []setting{
		{name: "max.message.bytes", values: []string{strconv.Itoa(largest + originBytes), strconv.Itoa(largest)}},
		{name: "message.timestamp.type", values: []string{"CreateTime"}}, // or the upstream might replace each timestamp
		// The source has already judged the timestamps, by a clock that may differ from the upstream's.
		{name: "message.timestamp.after.max.ms", values: only(math.MaxInt64)},
		{name: "message.timestamp.before.max.ms", values: only(math.MaxInt64)},
	}
	return want
}

// A floor is a setting that a new topic needs at least so much of, where -1 is the most.
type floor struct {
	name         string
	value, usual int64
}

// raise returns settings for the floors that the upstream's defaults do not meet. It never lowers a default,
// since a box often keeps far less than its upstream is meant to.
func (u *upstream) raise(ctx context.Context, want wantedTopic) (settings []setting, err error) {
	if len(want.atLeast) == 0 {
		return nil, nil
	}
	trial, err := kadm.NewClient(u.Client).ValidateCreateTopics(ctx, want.partitions, defaultReplicas, nil, want.name)
	if _, refused := errors.AsType[*kerr.Error](err); err != nil && !refused {
		return nil, err
	}
	for _, f := range want.atLeast {
		told := trial[want.name].Configs[f.name]
		preset := numberOr(told.MaybeValue(), f.usual)
		if isLess(preset, f.value) {
			settings = append(settings, setting{f.name, []string{strconv.FormatInt(f.value, 10)}})
		}
	}
	return settings, nil
}
