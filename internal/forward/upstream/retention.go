package upstream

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
	"skerry/internal/forward/origin"
	"skerry/internal/health"
)

// Kafka's defaults stand in where the upstream does not tell its own.
const (
	usualRetentionMillis       = 7 * 24 * 3600 * 1000
	usualDeleteRetentionMillis = 24 * 3600 * 1000
)

// A Retention is how long a topic keeps records. A bound of -1 is none.
type Retention struct {
	Known             bool
	deletes, Compacts bool
	Millis, Bytes     int64
	AppendTime        bool // the topic replaces each record's timestamp
}

// RetentionOf returns the retention of a local topic.
func RetentionOf(local *catalog.Topic) Retention {
	r := Retention{Known: true, deletes: local.Log.Delete, Compacts: local.Log.Compact, Millis: -1, Bytes: -1}
	if r.deletes {
		r.Millis, r.Bytes = local.Log.RetentionMillis, local.Log.RetentionBytes
	}
	return r
}

// TopicRetention returns a topic's settings. Known is false if the user may not see them, or the upstream has none.
func (u *Client) TopicRetention(ctx context.Context, topic string) (Retention, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
		ConfigNames: []string{"cleanup.policy", "retention.ms", "retention.bytes", "message.timestamp.type"},
	}}
	r := Retention{Millis: -1, Bytes: -1}
	response, err := request.RequestWith(ctx, u.Client)
	if err != nil && !IsTooOld(err) {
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
	r.AppendTime = values["message.timestamp.type"] == "LogAppendTime"
	policy := values["cleanup.policy"]
	r.Known, r.deletes, r.Compacts =
		policy != "", strings.Contains(policy, "delete"), strings.Contains(policy, "compact")
	if r.deletes {
		r.Millis, r.Bytes = numberOr(values["retention.ms"], -1), numberOr(values["retention.bytes"], -1)
	}
	return r, nil
}

func numberOr(text string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	return otherwise
}

// Expires reports whether the topic deletes records of that age.
func (r Retention) Expires(age time.Duration) bool {
	return r.Known && r.Millis >= 0 && age.Milliseconds() > r.Millis
}

// IsLowerLimit compares two limits, of which a negative one is unlimited.
func IsLowerLimit(bound, other int64) bool { return bound >= 0 && (other < 0 || bound < other) }

// Shortfall says how an upstream topic keeps less than its source, or is empty.
func (r Retention) Shortfall(source Retention, oneToOne bool) string {
	switch {
	case !r.Known:
		return ""
	case r.Compacts && !source.Compacts:
		return "it is compacted, and its source is not"
	case r.Compacts && !oneToOne:
		return "it is compacted and shared, so the keys of one source erase another's"
	case IsLowerLimit(r.Millis, source.Millis):
		return fmt.Sprintf("its retention.ms is %d, and its source keeps records %s", r.Millis, keptFor(source.Millis))
	case IsLowerLimit(r.Bytes, source.Bytes):
		return fmt.Sprintf("its retention.bytes is %d, which is less than its source's", r.Bytes)
	}
	return ""
}

func keptFor(millis int64) string {
	if millis < 0 {
		return "for ever"
	}
	return "for " + health.Seconds(float64(millis)/1000)
}

// SpecForCopy describes an upstream topic that accepts all that its source does, and keeps it at least as long.
func SpecForCopy(name string, local *catalog.Topic, compact bool, maxRecordBytes int) TopicSpec {
	only := func(n int64) []string { return []string{strconv.FormatInt(n, 10)} }
	want, source := TopicSpec{Name: name, Partitions: int32(len(local.Partitions))}, RetentionOf(local)
	if compact {
		want.Compact = "compact"
		if source.deletes {
			want.Compact = "compact,delete"
		}
	}
	if want.Compact != "compact" {
		want.minimums = []minimum{
			{"retention.ms", source.Millis, usualRetentionMillis},
			{"retention.bytes", source.Bytes, -1},
		}
	}
	if want.Compact != "" {
		want.minimums = append(want.minimums,
			minimum{"delete.retention.ms", local.Log.DeleteRetentionMillis, usualDeleteRetentionMillis},
			minimum{"min.compaction.lag.ms", local.Log.MinCompactionLagMillis, 0})
	}
	largest := min(local.Rules.MaxBatchBytes, maxRecordBytes)
	want.Settings = []Setting{
		{
			Name:   "max.message.bytes",
			Values: []string{strconv.Itoa(largest + origin.MaxHeaderBytes), strconv.Itoa(largest)},
		},
		// With its default, the upstream might replace each timestamp.
		{Name: "message.timestamp.type", Values: []string{"CreateTime"}},
		// The source has already checked the timestamps, by a clock that may differ from the upstream's.
		{Name: "message.timestamp.after.max.ms", Values: only(math.MaxInt64)},
		{Name: "message.timestamp.before.max.ms", Values: only(math.MaxInt64)},
	}
	return want
}

// A minimum is the lowest value that a setting of a new topic may have, where -1 means unlimited.
type minimum struct {
	name         string
	value, usual int64
}

// raisedSettings returns settings for the minimums that the upstream's defaults do not meet. It never lowers a default,
// since a box often keeps far less than its upstream is meant to.
func (u *Client) raisedSettings(ctx context.Context, want TopicSpec) (settings []Setting, err error) {
	if len(want.minimums) == 0 {
		return nil, nil
	}
	trial, err := kadm.NewClient(u.Client).ValidateCreateTopics(ctx, want.Partitions, defaultReplicas, nil, want.Name)
	if _, refused := errors.AsType[*kerr.Error](err); err != nil && !refused {
		return nil, err
	}
	for _, f := range want.minimums {
		told := trial[want.Name].Configs[f.name]
		preset := numberOr(told.MaybeValue(), f.usual)
		if IsLowerLimit(preset, f.value) {
			settings = append(settings, Setting{f.name, []string{strconv.FormatInt(f.value, 10)}})
		}
	}
	return settings, nil
}
