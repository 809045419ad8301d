package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/catalog"
	"skerry/internal/settings"
	"skerry/protocol"
	"skerry/storage"
)

// RefusedTopic is the local topic that keeps the records which no upstream would take.
const RefusedTopic = "__skerry_refused"

// The headers that such a record gains, after those of its origin.
const (
	routeHeader  = "skerry-forward"
	reasonHeader = "skerry-reason"
)

// maxParcelBytes keeps a batch under Kafka's default limit.
const maxParcelBytes = 1_000_000

// forGood are the errors that blame the records, so that sending them again would not help.
var forGood = []error{kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp}

// A search finds the record for which the upstream refused a whole batch, by sending half of the suspects at a time.
type search struct {
	from, to int64 // the suspects
	limit    int   // the bytes in a parcel, once the upstream has proved to take less than usual
}

// allows reports whether the record at an offset may join a parcel that starts at first and would then have so many bytes.
func (s search) allows(first, offset int64, bytes int) bool {
	switch {
	case bytes > cmp.Or(s.limit, maxParcelBytes):
		return false
	case first < s.from:
		return offset < s.from
	case first < s.to:
		return offset < first+(s.to-first)/2
	}
	return true
}

// judgeRefusals narrows the searches, and sets aside a record that was refused on its own.
func (s *session) judgeRefusals(l *load) (err error) {
	for _, p := range l.parcels {
		if !slices.ContainsFunc(forGood, func(kind error) bool { return errors.Is(p.sendErr, kind) }) {
			continue
		}
		err = errStartOver
		search := &p.src.search
		search.from, search.to = p.offsets[0], p.offsets[len(p.offsets)-1]+1
		tooLarge := errors.Is(p.sendErr, kerr.MessageTooLarge) || errors.Is(p.sendErr, kerr.RecordListTooLarge)
		if tooLarge && p.largest < p.bytes/2 {
			search.limit = p.bytes / 2
		}
		if len(l.parcels) == 1 && len(p.records) == 1 {
			search.to++ // bad records come in rows, so the next goes alone too
			reason := fmt.Sprintf("upstream topic %q refuses it: %v", p.src.topic.upstream, p.sendErr)
			return cmp.Or(s.putAside(p.src, &refusal{p.offsets[0], p.records[0], reason}), err)
		}
	}
	return err
}

type refusal struct {
	offset int64
	record *kgo.Record
	reason string
}

// putAside copies a record to RefusedTopic, durably, so that the source may pass it.
func (s *session) putAside(src *source, r *refusal) error {
	copied := protocol.Record{Key: r.record.Key, Value: r.record.Value}
	for _, h := range append(r.record.Headers, kgo.RecordHeader{Key: routeHeader, Value: []byte(s.Name)}, kgo.RecordHeader{Key: reasonHeader, Value: []byte(r.reason)}) {
		copied.Headers = append(copied.Headers, protocol.RecordHeader{Key: []byte(h.Key), Value: h.Value})
	}
	if err := s.f.appendRefused(protocol.NewBatch(r.record.Timestamp.UnixMilli(), copied)); err != nil {
		return fmt.Errorf("cannot set aside offset %d of partition %d, though %s: %w", r.offset, src.partition, r.reason, err)
	}
	src.setAside = r.offset + 1
	s.log.Warn("a record was set aside", "topic", src.topic.name, "partition", src.partition, "offset", r.offset, "in", RefusedTopic, "reason", r.reason)
	return nil
}

func (f *Forwarder) appendRefused(batch protocol.Batch) error {
	ctx := context.Background() // only the disk is waited for
	forEver := settings.Values{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
	errs := f.Catalog.Edit(ctx, catalog.Commit, 1, func(d *catalog.Draft, _ int) (err error) {
		if f.refusedLog() == nil {
			_, err = d.Create(RefusedTopic, 1, forEver)
		}
		return err
	})
	log := f.refusedLog()
	if log == nil {
		return cmp.Or(errs[0], errors.New(RefusedTopic+" has just been deleted"))
	}
	appended, err := log.Append(batch, f.Store.Clock().Now())
	if err != nil {
		return err
	}
	return f.Store.Wait(ctx, appended.Seq)
}

func (f *Forwarder) refusedLog() *storage.Log { return f.Catalog.Topic(RefusedTopic).Partition(0) }
