package forward

import (
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"strconv"
	"time"

	"skerry/internal/catalog"
)

const (
	// topicRetry is how long a topic with a problem waits for another try.
	topicRetry = 5 * time.Second
	// originBytes is ample room for the headers that a record gains.
	originBytes = 4 << 10
)

// review makes ready each source that can be. A topic with a problem does not hold up the others.
func (s *session) review(ctx context.Context) error {
	s.ready, s.reviewAt = s.ready[:0], time.Time{}
	resumed := map[*source]bool{}
	for _, t := range s.snapshots() {
		if !time.Now().Before(t.retryAt) {
			err := s.prepare(ctx, t)
			if _, ofTopic := errors.AsType[topicError](err); err != nil && !ofTopic {
				return err
			}
			s.setTopicProblem(t.topic, err)
		}
		if !t.retryAt.IsZero() {
			s.reviewAt = time.Now().Add(topicRetry)
			continue
		}
		s.ready = append(s.ready, t.sources...)
		for _, src := range t.sources {
			resumed[src] = true
		}
	}
	s.resumed = resumed
	return nil
}

func (s *session) prepare(ctx context.Context, t snapshot) error {
	fresh := slices.DeleteFunc(slices.Clone(t.sources), func(src *source) bool { return s.resumed[src] })
	if len(fresh) == 0 {
		return nil
	}
	partitions, err := s.upstreamPartitions(ctx, t)
	if err != nil {
		return err
	}
	for _, src := range fresh {
		if err := s.resume(src, partitions); err != nil {
			return topicError{err}
		}
	}
	return nil
}

// upstreamPartitions finds or makes the upstream topic. The answer is kept
// across sessions, or a short-lived link would spend itself on asking.
func (s *session) upstreamPartitions(ctx context.Context, t snapshot) (int32, error) {
	if t.checked >= len(t.sources) {
		return t.partitions, nil
	}
	if err := catalog.CheckName(t.upstream); err != nil {
		return 0, topicErrorf("`rename` makes it %q: %w", t.upstream, err)
	}
	ctx, cancel := context.WithTimeout(ctx, s.pace.patience)
	defer cancel()
	want := s.wanted(t)
	detail, err := s.upstream.ensure(ctx, want)
	if err != nil {
		return 0, err
	}
	if len(detail.Partitions) < len(t.sources) && s.OneToOne() {
		// Without the right to add partitions, those that there are will do.
		if grown, err := s.admin.UpdatePartitions(ctx, len(t.sources), t.upstream); err == nil && grown.Error() == nil {
			return 0, errStartOver // the client may have the old count
		}
	}
	t.checked, t.partitions = len(t.sources), int32(len(detail.Partitions))
	return t.partitions, nil
}

func (r *route) wanted(t snapshot) wantedTopic {
	settings := map[string]*string{
		"message.timestamp.type": new("CreateTime"),
		"max.message.bytes":      new(strconv.Itoa(min(t.local.Rules.MaxBatchBytes, maxRecordBytes) + originBytes)),
	}
	// Where sources share a topic, compaction would let the keys of one erase another's.
	if t.local.Log.Compact && r.OneToOne() {
		settings["cleanup.policy"] = new("compact")
		if t.local.Log.Delete {
			settings["cleanup.policy"] = new("compact,delete")
		}
	}
	return wantedTopic{name: t.upstream, partitions: int32(len(t.sources)), settings: settings}
}

// spread picks a source's upstream partition, which then stays in its position, so that order holds.
func (s *session) spread(src *source, partitions int32) int32 {
	if s.OneToOne() || int(partitions) == src.topic.checked {
		return src.partition % partitions
	}
	first := crc32.ChecksumIEEE([]byte(s.f.Site+"/"+src.topic.name)) % uint32(partitions)
	return (int32(first) + src.partition) % partitions
}

// setTopicProblem rests a topic that has an error, and logs each change.
func (r *route) setTopicProblem(t *topic, err error) {
	problem := ""
	if t.retryAt = (time.Time{}); err != nil {
		problem, t.retryAt, t.checked = err.Error(), time.Now().Add(topicRetry), 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if problem != "" && problem != t.problem && !t.gone {
		r.log.Warn("a topic cannot be forwarded", "topic", t.name, "reason", problem)
	}
	t.problem = problem
}
