package forward

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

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
	src.skipped = src.skipped.with(src.cursor.Offset, start-1)
	src.cursor.Offset, src.restate, src.abandoned = start, true, nil
}

// noteDropped reports the offsets from one up to another that have not been reported yet. It needs the lock.
func (r *route) noteDropped(src *source, kind health.LossKind, from, to int64) (counted spans) {
	if from = max(from, src.reported); from >= to {
		return nil
	}
	r.log.Warn("records were deleted before they were forwarded",
		"topic", src.topic.name, "partition", src.partition, "from", from, "to", to-1, "with_topic", src.topic.gone)
	r.tally.dropped, src.reported = r.tally.dropped+to-from, to
	r.f.Losses.Add(r.lossKey(kind, src.topic.name), to-from)
	return counted.with(from, to-1)
}

// abandonBacklog reports what a deleted topic had yet to send. It needs the lock.
func (r *route) abandonBacklog(t *topic) {
	for _, src := range t.sources {
		from := max(src.done, src.began)
		src.abandoned = r.noteDropped(src, health.DeletedWithTopic, from, src.log.Bounds().Stable)
	}
}

// retractAbandoned takes back what was on its way when its topic was deleted, and has arrived. It needs the lock.
func (r *route) retractAbandoned(src *source) {
	if len(src.abandoned) == 0 || src.stored <= src.abandoned[0][0] {
		return
	}
	first, last := src.abandoned[0][0], src.abandoned[0][1]
	r.f.Losses.Retract(r.lossKey(health.DeletedWithTopic, src.topic.name), min(src.stored, last+1)-first)
	src.abandoned = spans{}.with(src.stored, last)
}

// noteSetBack compares the position that a source resumes from with the box's own copy of it, which may lag and
// never leads. That shows an upstream that has lost the positions along with the records. It needs the lock.
func (s *session) noteSetBack(src *source, at position, proven bool) {
	t, start, known := src.topic, src.log.Bounds().Start, src.stored
	noPositions := len(s.book.of(src.key())) == 0
	if noPositions {
		s.noteDropped(src, health.DeletedUnsent, max(known, src.began), start)
	}
	from := src.covered.firstSent()
	if proven {
		from = max(from, at.Offset)
	}
	if from >= known {
		return
	}
	kind := health.UpstreamTail
	switch {
	case proven && at.isOfAnotherTopic(t.detail.ID): // mendLosses reports that
		return
	case !proven && src.covered.isOfAnotherTopic(t.detail.ID):
		kind = health.UpstreamReplaced
	case noPositions:
		kind = health.UpstreamPositions
	case !proven: // another box has removed them
		return
	}
	s.log.Warn("the upstream has lost positions, and is sent again the records that the box still has",
		"topic", t.name, "partition", src.partition, "loss", kind,
		"sent_before", known, "sending_from", max(at.Offset, start))
	s.f.Losses.Add(s.lossKey(kind, t.upstream), max(min(start, known)-from, 0))
	src.reported = max(src.reported, min(start, known)) // their turn had come
	signal(s.f.notesDue)
}

// firstSent is the first offset that may have been sent.
func (c coverage) firstSent() int64 {
	if len(c.Gaps) > 0 && c.Gaps[0][0] == 0 {
		return c.Gaps[0][1] + 1
	}
	return 0
}

// isOfAnotherTopic reports whether the upstream topic has been made again since the position was stored.
func (c coverage) isOfAnotherTopic(id kadm.TopicID) bool {
	now := topicSum(id)
	return c.Topic != now && c.Topic != 0 && now != 0
}
