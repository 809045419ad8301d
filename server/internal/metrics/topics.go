package metrics

import (
	"slices"

	"skerry/internal/health"
	"skerry/server/internal/monitor"
)

var (
	topicCount     = gauge("topics", "Topics, without the internal ones.")
	partitionCount = gauge("partitions", "Partitions of those topics.")
	topicSize      = gauge("topic_size_bytes", "Size of a topic: `local` on the disk, and `tiered` only in the bucket.", "topic", "place")
	topicRate      = gauge("topic_records_per_second", "Records that a topic takes, over the last one to two minutes.", "topic")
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
	for len(topics) > maxListed+1 {
		last := len(topics) - 1
		topics[last-1].Add(topics[last].Load)
		topics[last-1].Name, topics = others, topics[:last]
	}
	for _, t := range topics {
		w.value(topicSize, float64(t.LocalBytes), t.Name, "local")
		w.value(topicSize, float64(t.TieredBytes), t.Name, "tiered")
		w.value(topicRate, t.RecordsPerSecond, t.Name)
	}
}
