package forward

import (
	"strconv"

	"skerry/internal/health"
	"skerry/protocol"
)

// Trace tells what each route that takes a topic has done with one of its records.
// The record is nil if it is no longer there to be looked at.
func (f *Forwarder) Trace(t *health.Trace, record *protocol.Record) []health.Upstream {
	fates := []health.Upstream{}
	for _, r := range f.currentRoutes() {
		fate, stored, taken := r.find(t.Topic, t.Partition)
		if !taken {
			continue
		}
		reason, refused := f.whyRefused(r.Name, t.Topic, t.Partition, t.Offset)
		switch {
		case refused:
			fate.State, fate.Reason = health.SetAside, reason
		case t.State == health.Aborted || t.State == health.Marker:
			fate.State = health.NeverSent
		case record != nil && !r.passes(*record):
			fate.State = health.Filtered
		case t.Offset >= stored && (t.State == health.Deleted || t.State == health.Compacted):
			fate.State = health.NeverSent
		case t.Offset >= stored:
			fate.State = health.Waiting
		case record != nil:
			fate.State = health.Sent
		default:
			fate.State = health.Passed
		}
		fates = append(fates, fate)
	}
	return fates
}

func (r *route) find(topic string, partition int32) (fate health.Upstream, stored int64, taken bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.topics[topic]
	if t == nil || int(partition) >= len(t.sources) {
		return fate, 0, false
	}
	return health.Upstream{Route: r.Name, Topic: t.upstream}, t.sources[partition].stored, true
}

func (f *Forwarder) whyRefused(route, topic string, partition int32, offset int64) (reason string, refused bool) {
	log := f.refusedLog()
	if log == nil {
		return "", false
	}
	want := map[string]string{
		routeHeader: route, topicHeader: topic, partitionHeader: strconv.Itoa(int(partition)), offsetHeader: strconv.FormatInt(offset, 10),
	}
	// If that topic cannot be read, the rest of the answer is still worth giving.
	_ = log.Scan(0, func(batch protocol.Batch) error {
		return batch.RecordsWithin(2*maxRecordBytes, func(r protocol.Record, _ bool) bool {
			for name, value := range want {
				if got, _ := lastHeader(r, name); got != value {
					return true
				}
			}
			reason, refused = lastHeader(r, reasonHeader)
			return false
		})
	})
	return reason, refused
}
