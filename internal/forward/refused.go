package forward

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/forward/setaside"
	"skerry/internal/forward/upstream"
)

// maxBatchBytes keeps a batch under Kafka's default limit.
const maxBatchBytes = 1_000_000

// A search is a binary search for the record that made the upstream refuse a whole batch.
type search struct {
	from, to int64 // the offsets that may include the refused record
	limit    int   // the size limit of a batch, once the upstream has proved to accept less than usual
}

// allows reports whether the record at an offset may join a batch that starts at first, and would then have that size.
func (s search) allows(first, offset int64, bytes int) bool {
	switch {
	case bytes > cmp.Or(s.limit, maxBatchBytes):
		return false
	case first < s.from:
		return offset < s.from
	case first < s.to:
		return offset < first+(s.to-first)/2
	}
	return true
}

// handleRefusals narrows the searches, and sets aside a record that was refused on its own.
func (s *session) handleRefusals(l *flush) (err error) {
	for _, p := range l.batches {
		if !upstream.IsPermanent(p.sendErr) {
			continue
		}
		err = errRestartSession
		if errors.Is(p.sendErr, kerr.InvalidTimestamp) && p.src.topic.timestampLimits.Learn(p.records, s.clock.Now()) {
			continue
		}
		search := &p.src.search
		search.from, search.to = p.offsets[0], p.offsets[len(p.offsets)-1]+1
		tooLarge := errors.Is(p.sendErr, kerr.MessageTooLarge) || errors.Is(p.sendErr, kerr.RecordListTooLarge)
		if tooLarge && p.largest < p.bytes/2 {
			search.limit = p.bytes / 2
		}
		if len(l.batches) == 1 && len(p.records) == 1 {
			search.to++ // Bad records often follow each other, so the next one is sent alone too.
			return cmp.Or(s.setAside(p.src,
				&refusal{p.offsets[0], p.records[0], upstream.RefusalReason(p.src.topic.upstream, p.sendErr)}), err)
		}
	}
	return err
}

type refusal struct {
	offset int64
	record *kgo.Record
	reason string
}

// setAside copies a record to the refused topic, durably, so that the source may pass it.
func (s *session) setAside(src *source, r *refusal) error {
	localOnly := s.f.Catalog.Layers().Broker.Tiered && s.localOf(src.topic).Log.LocalOnly
	if err := s.f.refused.Append(setaside.NewCopy(r.record, s.Name, r.reason), localOnly); err != nil {
		return fmt.Errorf("cannot set aside offset %d of partition %d, though %s: %w",
			r.offset, src.partition, r.reason, err)
	}
	src.setAsideEnd = r.offset + 1
	s.log.Warn("a record was set aside", "topic", src.topic.name, "partition", src.partition, "offset", r.offset, "in",
		setaside.Topic, "reason", r.reason)
	return nil
}
