package forward

import (
	"time"

	"skerry/internal/forward/setaside"
	"skerry/internal/forward/upstream"
	"skerry/internal/health"
	"skerry/protocol"
)

// Trace tells what each route that takes a topic has done with one of its records.
// The record is nil if it is no longer there to be looked at.
func (f *Forwarder) Trace(t *health.Trace, record *protocol.Record) []health.Upstream {
	fates := []health.Upstream{}
	for _, r := range f.currentRoutes() {
		found, taken := r.find(t.Topic, t.Partition, t.Offset)
		if !taken {
			continue
		}
		fate := health.Upstream{Route: r.Name, Topic: found.upstream}
		reason, refused := f.refused.Reason(setaside.Source{Route: r.Name, Topic: t.Topic, Partition: t.Partition},
			t.Offset)
		switch {
		case refused:
			fate.State, fate.Reason = health.SetAside, reason
		case t.State == health.Aborted || t.State == health.Marker:
			fate.State = health.NeverSent
		case record != nil && !found.src.filter.Passes(*record):
			fate.State = health.Filtered
		case !found.passed && (t.State == health.Deleted || t.State == health.Compacted):
			fate.State = health.NeverSent
		case !found.passed:
			fate.State = health.Waiting
		case record == nil || found.doubtful:
			fate.State = health.Passed
		case found.retention.Compacts || found.retention.Expires(r.clock.Now().Sub(time.UnixMilli(record.Timestamp))):
			fate.State = health.Expired
		default:
			fate.State = health.Sent
		}
		fates = append(fates, fate)
	}
	return fates
}

// A progress is what a route knows of one offset.
type progress struct {
	src       *source
	upstream  string
	passed    bool // the upstream's position is beyond it
	doubtful  bool // it may have been passed unsent, or lost since
	retention upstream.Retention
}

func (r *route) find(topic string, partition int32, offset int64) (found progress, taken bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.topics[topic]
	if t == nil || int(partition) >= len(t.sources) {
		return found, false
	}
	src := t.sources[partition]
	doubtful := offset < src.covered.Since || src.covered.Gaps.Has(offset) || src.missing.Has(offset)
	found = progress{src, t.upstream, offset < src.stored, doubtful, t.retention}
	found.retention.Compacts = t.retention.Compacts && !r.compactsUpstream(t.local)
	return found, true
}
