package forward

import (
	"strings"

	"skerry/internal/forward/position"
	"skerry/internal/health"
)

func (r *route) lossKey(kind health.LossKind, topic string) health.LossKey {
	return health.LossKey{Kind: kind, Subject: r.Name, Brokers: strings.Join(r.Brokers, ", "), Topic: topic}
}

// skipDropped moves the cursor past records that were deleted before they could be sent.
func (s *session) skipDropped(src *source) {
	start := src.log.Bounds().Start
	if src.cursor.Offset >= start {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteDropped(src, health.DeletedUnsent, src.cursor.Offset, start)
	src.skipped = src.skipped.With(src.cursor.Offset, start-1)
	src.cursor.Offset, src.mustStore, src.abandoned = start, true, nil
}

// noteDropped counts as lost the offsets in a range that have not been counted yet. The caller holds the route's lock.
func (r *route) noteDropped(src *source, kind health.LossKind, from, to int64) (counted position.Ranges) {
	if from = max(from, src.reported); from >= to {
		return nil
	}
	r.log.Warn("records were deleted before they were forwarded",
		"topic", src.topic.name, "partition", src.partition, "from", from, "to", to-1, "with_topic", src.topic.gone)
	r.stats.dropped, src.reported = r.stats.dropped+to-from, to
	r.f.Losses.Add(r.lossKey(kind, src.topic.name), to-from)
	return counted.With(from, to-1)
}

// abandonBacklog counts a deleted topic's unsent records as lost. The caller holds the route's lock.
func (r *route) abandonBacklog(t *topic) {
	for _, src := range t.sources {
		from := max(src.done, src.began)
		src.abandoned = r.noteDropped(src, health.DeletedWithTopic, from, src.log.Bounds().Stable)
	}
}

// retractAbandoned stops counting as lost the records that were in flight when their topic was deleted, and have
// arrived since. The caller holds the route's lock.
func (r *route) retractAbandoned(src *source) {
	if len(src.abandoned) == 0 || src.stored <= src.abandoned[0][0] {
		return
	}
	first, last := src.abandoned[0][0], src.abandoned[0][1]
	r.f.Losses.Retract(r.lossKey(health.DeletedWithTopic, src.topic.name), min(src.stored, last+1)-first)
	src.abandoned = position.Ranges{}.With(src.stored, last)
}

// noteLostPositions detects an upstream that has lost positions along with records. It compares the position that a
// source resumes from with the hint, which may lag but is never ahead. The caller holds the route's lock.
func (s *session) noteLostPositions(src *source, at position.Position, proven bool) {
	t, start, known := src.topic, src.log.Bounds().Start, src.stored
	noPositions := len(s.positions.Of(src.key())) == 0
	if noPositions {
		s.noteDropped(src, health.DeletedUnsent, max(known, src.began), start)
	}
	from := src.covered.FirstSent()
	if proven {
		from = max(from, at.Offset)
	}
	if from >= known {
		return
	}
	kind := health.UpstreamTail
	switch {
	case proven && at.IsOfAnotherTopic(t.detail.ID): // rewindAfterLosses reports this case.
		return
	case !proven && src.covered.IsOfAnotherTopic(t.detail.ID):
		kind = health.UpstreamReplaced
	case noPositions:
		kind = health.UpstreamPositions
	case !proven: // Another box has removed the positions.
		return
	}
	s.log.Warn("the upstream has lost positions, and is sent again the records that the box still has",
		"topic", t.name, "partition", src.partition, "loss", kind,
		"sent_before", known, "sending_from", max(at.Offset, start))
	s.f.Losses.Add(s.lossKey(kind, t.upstream), max(min(start, known)-from, 0))
	src.reported = max(src.reported, min(start, known)) // These were sent before they were deleted.
	signal(s.f.saveDue)
}
