package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/broker/committed"
	"skerry/internal/forward/origin"
	"skerry/internal/forward/setaside"
	"skerry/internal/forward/upstream"
	"skerry/internal/health"
	"skerry/protocol"
	"skerry/storage"
)

// resendBytes is how much is sent again at once, and so the most that a crash meanwhile can repeat.
const resendBytes = 256 << 10

// A resender is one call of Resend.
type resender struct {
	refused     *setaside.Store
	routes      []Route
	connections map[Route]*connection
	result      health.Resent
}

// Resend sends again what has been set aside, and what the last Verify found missing. A copy leaves the refused topic
// once the upstream has it. One that is refused again goes to that topic's end.
func Resend(
	ctx context.Context, routes []Route, refused *setaside.Store, progress health.Progress,
) (health.Resent, error) {
	s := &resender{refused: refused, routes: routes, connections: map[Route]*connection{}}
	defer func() {
		for _, e := range s.connections {
			e.upstream.Disconnect()
		}
	}()
	err := s.sendCopies(ctx, progress)
	for _, r := range s.routes {
		if err == nil {
			err = s.sendMissing(ctx, r)
		}
	}
	if err != nil && s.result.Sent > 0 {
		err = fmt.Errorf("after sending %s: %w", health.Count(s.result.Sent, "record"), err)
	}
	return s.result, err
}

func (s *resender) connectionTo(ctx context.Context, r Route) (e *connection, err error) {
	if e = s.connections[r]; e == nil {
		if e, err = connect(ctx, r, s.refused, true); err != nil {
			return nil, fmt.Errorf("[[forward]] %s: %w", r.Name(), err)
		}
		s.connections[r] = e
	}
	return e, nil
}

func (s *resender) sendCopies(ctx context.Context, progress health.Progress) error {
	log := s.refused.Log()
	if log == nil {
		return nil
	}
	bounds := log.Bounds()
	for from := bounds.Start; from < bounds.Stable; {
		group, next, err := s.readGroup(ctx, log, from, bounds.Stable)
		if err == nil && len(group) > 0 {
			err = s.sendGroup(ctx, group)
		}
		if err == nil {
			err = s.refused.Trim(ctx, log, next)
		}
		if err != nil {
			return err
		}
		from = next
		if progress != nil {
			progress(from-bounds.Start, bounds.Stable-bounds.Start)
		}
	}
	return nil
}

// readGroup returns the next few copies that are of one partition and one section.
func (s *resender) readGroup(
	ctx context.Context, log *storage.Log, from, to int64,
) (group []setaside.Copy, next int64, err error) {
	bytes, huge := 0, false
	next, err = committed.Each(ctx, log, from, to, s.refused.MaxBytes, func(r protocol.Record, whole bool) bool {
		c := setaside.ReadCopy(r)
		if len(group) > 0 {
			last := group[len(group)-1]
			if !whole || bytes > resendBytes || !c.Valid || !last.Valid || c.Source != last.Source {
				return false
			}
			if c.Offset == last.Offset && last.IsSameAs(r) { // A crash left this copy twice.
				return true
			}
		}
		if huge = !whole; !huge {
			c.Record = origin.CloneRecord(r)
			group, bytes = append(group, c), bytes+upstream.RecordOverhead+len(r.Key)+len(r.Value)
		}
		return !huge
	})
	if huge {
		err = fmt.Errorf("offset %d of %s is too large to be read; delete the records up to it", next, setaside.Topic)
	}
	return group, next, err
}

// routeFor returns the section of a copy's name, or else the only one that now takes its topic.
func (s *resender) routeFor(c setaside.Copy) Route {
	takers := slices.DeleteFunc(slices.Clone(s.routes), func(r Route) bool { return !c.Valid || !r.Takes(c.Topic) })
	if i := slices.IndexFunc(takers, func(r Route) bool { return r.Name() == c.Route }); i >= 0 {
		return takers[i]
	}
	if len(takers) == 1 {
		return takers[0]
	}
	return nil
}

func (s *resender) sendGroup(ctx context.Context, group []setaside.Copy) error {
	r := s.routeFor(group[0])
	if r == nil {
		return s.keep(group, "no [[forward]] section is known to take it")
	}
	e, err := s.connectionTo(ctx, r)
	if err != nil {
		return err
	}
	src := r.Source(group[0].Topic, group[0].Partition)
	outdated, err := e.outdated(ctx, src, group)
	var sendable []setaside.Copy
	var records []*kgo.Record
	for _, c := range group {
		switch {
		case err != nil:
		case c.IsWholeBatch():
			err = s.keep([]setaside.Copy{c}, c.Reason)
		case outdated(c):
			s.result.Outdated++
		default:
			sendable, records = append(sendable, c), append(records, c.Original())
		}
	}
	if err != nil || len(records) == 0 {
		return err
	}
	refusals, err := e.deliver(ctx, src, records)
	if err != nil {
		return err
	}
	for i, c := range sendable {
		if refusals[i] == nil {
			s.result.Sent++
			src.NoteArrived(c.Offset)
		} else if err := s.keep([]setaside.Copy{c},
			upstream.RefusalReason(src.UpstreamTopic, refusals[i])); err != nil {
			return err
		}
	}
	return nil
}

// outdated returns a test for the copies that would take a newer record's place in a compacted upstream topic.
func (e *connection) outdated(
	ctx context.Context, src *Source, group []setaside.Copy,
) (func(setaside.Copy) bool, error) {
	latest := map[string]int64{}
	isOutdated := func(c setaside.Copy) bool { return c.Record.Key != nil && latest[string(c.Record.Key)] > c.Offset }
	if src.Log == nil {
		return isOutdated, nil
	}
	retention, err := e.retentionFor(ctx, src)
	if err != nil || !retention.Compacts {
		return isOutdated, err
	}
	gaps, _ := src.Absent()
	from := group[0].Offset
	for _, c := range group {
		latest[string(c.Record.Key)], from = -1, min(from, c.Offset)
	}
	// Gaps that have been joined cover records that were sent, so only a copy shows that one was not.
	aside := sync.OnceValue(func() map[int64]bool { return e.refused.OffsetsIn(group[0].Source, from, math.MaxInt64) })
	wasSent := func(r protocol.Record) bool {
		return src.Filter.Passes(r) && (!gaps.Has(r.Offset) || !aside()[r.Offset])
	}
	_, err = committed.Each(ctx, src.Log, from, src.Log.Bounds().Stable, src.MaxRecordBytes,
		func(r protocol.Record, whole bool) bool {
			if _, wanted := latest[string(r.Key)]; wanted && whole && r.Key != nil && wasSent(r) {
				latest[string(r.Key)] = r.Offset
			}
			return true
		})
	return isOutdated, err
}

func (s *resender) keep(copies []setaside.Copy, reason string) error {
	for _, c := range copies {
		if c.Valid {
			c.Record.Headers[len(c.Record.Headers)-1].Value = []byte(reason)
		}
		if err := s.refused.Append(protocol.NewBatch(c.Record.Timestamp, c.Record), false); err != nil {
			return err
		}
		s.result.Refused, s.result.Reason = s.result.Refused+1, reason
	}
	return nil
}

// sendMissing compares again, so that it sends only what is still missing.
func (s *resender) sendMissing(ctx context.Context, r Route) error {
	for _, src := range r.Sources() {
		_, missing := src.Absent()
		if len(missing) == 0 {
			continue
		}
		e, err := s.connectionTo(ctx, r)
		if err != nil {
			return err
		}
		before := s.result.Refused
		err = e.compare(ctx, src, func(int64) {}, func(digests []digest) error {
			aside := e.setAsideAmong(src, digests)
			wanted := slices.DeleteFunc(digests, func(d digest) bool { return d.accounted || aside[d.offset] })
			return s.sendFromLog(ctx, e, src, wanted)
		})
		if err != nil {
			return e.upstream.Explain(err)
		}
		if s.result.Refused == before {
			src.NoteMissing(nil, nil)
		}
	}
	return nil
}

func (s *resender) sendFromLog(ctx context.Context, e *connection, src *Source, wanted []digest) error {
	for len(wanted) > 0 {
		var records []*kgo.Record
		var offsets []int64
		bytes := 0
		next, err := committed.Each(ctx, src.Log, wanted[0].offset, wanted[len(wanted)-1].offset+1, src.MaxRecordBytes,
			func(r protocol.Record, whole bool) bool {
				_, isWanted := slices.BinarySearchFunc(wanted, r.Offset, byOffset)
				if isWanted && whole && bytes <= resendBytes {
					records, offsets = append(records, src.Origin.Convert(r, src.UpstreamTopic)),
						append(offsets, r.Offset)
					bytes += upstream.RecordOverhead + len(r.Key) + len(r.Value)
					return true
				}
				return bytes <= resendBytes
			})
		if err != nil {
			return err
		}
		refusals, err := e.deliver(ctx, src, records)
		if err != nil {
			return err
		}
		for i, refusal := range refusals {
			if refusal == nil {
				s.result.Sent++
				src.NoteArrived(offsets[i])
			} else {
				s.result.Refused, s.result.Reason =
					s.result.Refused+1, upstream.RefusalReason(src.UpstreamTopic, refusal)
			}
		}
		passed, _ := slices.BinarySearchFunc(wanted, next, byOffset)
		wanted = wanted[passed:]
	}
	return nil
}

// deliver produces records outside any transaction. It returns the refusal, if any, that each one met on its own.
func (e *connection) deliver(ctx context.Context, src *Source, records []*kgo.Record) (refusals []error, err error) {
	topic, err := e.upstream.DescribeTopic(ctx, src.UpstreamTopic)
	if err = cmp.Or(err, topic.Err); err != nil {
		return nil, fmt.Errorf("upstream topic %q: %w", src.UpstreamTopic, e.upstream.Explain(err))
	}
	partition := src.UpstreamPartition(&e.positions, int32(len(topic.Partitions)))
	retention, err := e.upstream.TopicRetention(ctx, src.UpstreamTopic)
	if err != nil {
		return nil, e.upstream.Explain(err)
	}
	for _, r := range records {
		r.Topic, r.Partition = src.UpstreamTopic, partition
		if retention.AppendTime && !origin.IsRedated(r) {
			origin.Redate(r, r.Timestamp.UnixMilli(), e.upstream.Clock.Now())
		}
	}
	refusals = make([]error, len(records))
	return refusals, e.produce(ctx, records, refusals)
}

// produce halves the records that are refused together, until each is taken or refused alone.
func (e *connection) produce(ctx context.Context, records []*kgo.Record, refusals []error) error {
	batches := make([]upstream.Batch, len(records))
	for i, r := range records {
		refusals[i], batches[i] = nil, upstream.Batch{Records: []*kgo.Record{r}, Err: &refusals[i]}
	}
	if err := e.upstream.Send(ctx, upstream.MaxTimeout, batches...); err != nil {
		return e.upstream.Explain(err)
	}
	first := slices.IndexFunc(refusals, func(err error) bool { return err != nil })
	if first < 0 {
		return nil
	}
	// A partition's records fail from the first refusal on.
	records, refusals = records[first:], refusals[first:]
	switch half := len(records) / 2; {
	case !upstream.IsPermanent(refusals[0]):
		return fmt.Errorf("upstream topic %q: %w", records[0].Topic, e.upstream.Explain(refusals[0]))
	case half > 0:
		if err := e.produce(ctx, records[:half], refusals[:half]); err != nil {
			return err
		}
		return e.produce(ctx, records[half:], refusals[half:])
	case errors.Is(refusals[0], kerr.InvalidTimestamp) && !origin.IsRedated(records[0]):
		origin.Redate(records[0], records[0].Timestamp.UnixMilli(), e.upstream.Clock.Now())
		return e.produce(ctx, records, refusals)
	}
	return nil
}
