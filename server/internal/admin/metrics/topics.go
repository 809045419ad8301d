package metrics

import (
	"slices"

	"skerry/internal/health"
	"skerry/server/internal/admin/monitor"
)

var (
	topicCount     = gauge("topics", "Topics, without the internal ones.")
	partitionCount = gauge("partitions", "Partitions, without the internal ones.")
	topicSize      = gauge("topic_size_bytes", "Size of a topic: `local` on the disk, and `tiered` only in the bucket.",
		"topic", "place")
	topicRecords = counter("topic_appended_records_total",
		"The sum of a topic's end offsets, which counts transaction markers too.", "topic")
)

func writeTopics(w writer, r *monitor.Reading) {
	if r.Survey == nil {
		return
	}
	w.value(topicCount, float64(r.Topics.Count))
	w.value(partitionCount, float64(r.Topics.Partitions))
	// Sizes change slowly, so a topic seldom moves on or off the list.
	topics := slices.Clone(r.Survey.Topics)
	slices.SortFunc(topics, health.LargerFirst)
	var rest health.Load
	for i, t := range topics {
		if i < maxListed {
			writeTopicSize(w, t.Name, t.Load)
			w.value(topicRecords, float64(t.AppendedRecords), t.Name)
		} else {
			rest.Add(t.Load)
		}
	}
	if len(topics) > maxListed {
		writeTopicSize(w, others, rest)
	}
}

func writeTopicSize(w writer, name string, load health.Load) {
	w.value(topicSize, float64(load.LocalBytes), name, "local")
	w.value(topicSize, float64(load.TieredBytes), name, "tiered")
}
