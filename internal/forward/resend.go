package forward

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
	"skerry/internal/health"
	"skerry/protocol"
	"skerry/storage"
)

// resendBytes is how much is sent again at once, and so the most that a crash meanwhile can repeat.
const resendBytes = 256 << 10

// A resending is one call of Resend.
type resending struct {
	refused *refusedStore
	routes  []vRoute
	errands map[vRoute]*errand
	result  health.Resent
}

// resendAll sends again what has been set aside, and what the last Verify found missing.
// A copy leaves RefusedTopic once the upstream has it. One that is refused again goes to that topic's end.
func resendAll(ctx context.Context, routes []vRoute, refused *refusedStore, progress health.Progress) (health.Resent, error) {
	s := &resending{refused: refused, routes: routes, errands: map[vRoute]*errand{}}
	defer func() {
		for _, e := range s.errands {
			e.upstream.close()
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

func (s *resending) errand(ctx context.Context, r vRoute) (e *errand, err error) {
	if e = s.errands[r]; e == nil {
		if e, err = beginErrand(ctx, r, s.refused, true); err != nil {
			return nil, fmt.Errorf("[[forward]] %s: %w", r.Name(), err)
		}
		s.errands[r] = e
	}
	return e, nil
}

func (s *resending) sendCopies(ctx context.Context, progress health.Progress) error {
	log := s.refused.refusedLog()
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
			err = s.refused.trim(ctx, log, next)
		}
		if err != nil {
			return err
		}
		if from = next; progress != nil {
			progress(from-bounds.Start, bounds.Stable-bounds.Start)
		}
	}
	return nil
}

// readGroup returns the next few copies that are of one partition and one section.
func (s *resending) readGroup(
	ctx context.Context, log *storage.Log, from, to int64,
) (group []refusedCopy, next int64, err error) {
	bytes, huge := 0, false
	next, err = committed.Each(ctx, log, from, to, s.refused.maxBytes, func(r protocol.Record, whole bool) bool {
		c := readCopy(r)
		if len(group) > 0 {
			last := group[len(group)-1]
			if !whole || bytes > resendBytes || !c.valid || !last.valid || c.place != last.place {
				return false
			}
			if c.offset == last.offset && last.isSameAs(r) { // a crash left it twice
				return true
			}
		}
		if huge = !whole; !huge {
			c.record = cloneRecord(r)
			group, bytes = append(group, c), bytes+recordOverhead+len(r.Key)+len(r.Value)
		}
		return !huge
	})
	if huge {
		err = fmt.Errorf("offset %d of %s is too large to be read; delete the records up to it", next, RefusedTopic)
	}
	return group, next, err
}

// routeFor returns the section of a copy's name, or else the only one that now takes its topic.
func (s *resending) routeFor(c refusedCopy) vRoute {
	takers := slices.DeleteFunc(slices.Clone(s.routes), func(r vRoute) bool { return !c.valid || !r.Takes(c.topic) })
	if i := slices.IndexFunc(takers, func(r vRoute) bool { return r.Name() == c.route }); i >= 0 {
		return takers[i]
	}
	if len(takers) == 1 {
		return takers[0]
	}
	return nil
}

func (s *resending) sendGroup(ctx context.Context, group []refusedCopy) error {
	r := s.routeFor(group[0])
	if r == nil {
		return s.keep(group, "no [[forward]] section is known to take it")
	}
	e, err := s.errand(ctx, r)
	if err != nil {
		return err
	}
	src := r.Source(group[0].topic, group[0].partition)
	outdated, err := e.outdated(ctx, src, group)
	var sendable []refusedCopy
	var records []*kgo.Record
	for _, c := range group {
		switch {
		case err != nil:
		case c.isWholeBatch():
			err = s.keep([]refusedCopy{c}, c.reason)
		case outdated(c):
			s.result.Outdated++
		default:
			sendable, records = append(sendable, c), append(records, c.original())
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
			src.NoteArrived(c.offset)
		} else if err := s.keep([]refusedCopy{c}, refusalReason(src.upstreamTopic, refusals[i])); err != nil {
			return err
		}
	}
	return nil
}

// outdated returns a test for the copies that would take a newer record's place in a compacted upstream topic.
func (e *errand) outdated(ctx context.Context, src *vSource, group []refusedCopy) (func(refusedCopy) bool, error) {
	latest := map[string]int64{}
	isOutdated := func(c refusedCopy) bool { return c.record.Key != nil && latest[string(c.record.Key)] > c.offset }
	if src.log == nil {
		return isOutdated, nil
	}
	keeps, err := e.retentionFor(ctx, src)
	if err != nil || !keeps.compacts {
		return isOutdated, err
	}
	gaps, _ := src.Absent()
	from := group[0].offset
	for _, c := range group {
		latest[string(c.record.Key)], from = -1, min(from, c.offset)
	}
	// Gaps that have been joined cover records that were sent, so only a copy shows that one was not.
	aside := sync.OnceValue(func() map[int64]bool { return e.refused.setAsideIn(group[0].place, from, math.MaxInt64) })
	wasSent := func(r protocol.Record) bool {
		return src.filter.passes(r) && (!gaps.has(r.Offset) || !aside()[r.Offset])
	}
	_, err = committed.Each(ctx, src.log, from, src.log.Bounds().Stable, src.maxRecordBytes,
		func(r protocol.Record, whole bool) bool {
			if _, wanted := latest[string(r.Key)]; wanted && whole && r.Key != nil && wasSent(r) {
				latest[string(r.Key)] = r.Offset
			}
			return true
		})
	return isOutdated, err
}

func (s *resending) keep(copies []refusedCopy, reason string) error {
	for _, c := range copies {
		if c.valid {
			c.record.Headers[len(c.record.Headers)-1].Value = []byte(reason)
		}
		if err := s.refused.appendRefused(protocol.NewBatch(c.record.Timestamp, c.record), false); err != nil {
			return err
		}
		s.result.Refused, s.result.Reason = s.result.Refused+1, reason
	}
	return nil
}

// sendMissing compares again, so that it sends only what is still missing.
func (s *resending) sendMissing(ctx context.Context, r vRoute) error {
	for _, src := range r.Sources() {
		_, missing := src.Absent()
		if len(missing) == 0 {
			continue
		}
		e, err := s.errand(ctx, r)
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
			return e.upstream.explain(err)
		}
		if s.result.Refused == before {
			src.NoteMissing(nil, nil)
		}
	}
	return nil
}

func (s *resending) sendFromLog(ctx context.Context, e *errand, src *vSource, wanted []digest) error {
	for len(wanted) > 0 {
		var records []*kgo.Record
		var offsets []int64
		bytes := 0
		next, err := committed.Each(ctx, src.log, wanted[0].offset, wanted[len(wanted)-1].offset+1, src.maxRecordBytes,
			func(r protocol.Record, whole bool) bool {
				_, isWanted := slices.BinarySearchFunc(wanted, r.Offset, byOffset)
				if isWanted && whole && bytes <= resendBytes {
					records, offsets = append(records, src.origin.convert(r, src.upstreamTopic)), append(offsets, r.Offset)
					bytes += recordOverhead + len(r.Key) + len(r.Value)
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
				s.result.Refused, s.result.Reason = s.result.Refused+1, refusalReason(src.upstreamTopic, refusal)
			}
		}
		passed, _ := slices.BinarySearchFunc(wanted, next, byOffset)
		wanted = wanted[passed:]
	}
	return nil
}

// deliver produces records outside any transaction. It returns the refusal, if any, that each one met on its own.
func (e *errand) deliver(ctx context.Context, src *vSource, records []*kgo.Record) (refusals []error, err error) {
	topic, err := e.upstream.describe(ctx, src.upstreamTopic)
	if err = cmp.Or(err, topic.Err); err != nil {
		return nil, fmt.Errorf("upstream topic %q: %w", src.upstreamTopic, e.upstream.explain(err))
	}
	partition := src.UpstreamPartition(&e.book, int32(len(topic.Partitions)))
	keeps, err := e.upstream.retention(ctx, src.upstreamTopic)
	if err != nil {
		return nil, e.upstream.explain(err)
	}
	for _, r := range records {
		r.Topic, r.Partition = src.upstreamTopic, partition
		if keeps.appendTime && !isRedated(r) {
			redate(r, r.Timestamp.UnixMilli(), e.upstream.clock.now())
		}
	}
	refusals = make([]error, len(records))
	return refusals, e.produce(ctx, records, refusals)
}

// produce halves the records that are refused together, until each is taken or refused alone.
func (e *errand) produce(ctx context.Context, records []*kgo.Record, refusals []error) error {
	shipments := make([]shipment, len(records))
	for i, r := range records {
		refusals[i], shipments[i] = nil, shipment{records: []*kgo.Record{r}, err: &refusals[i]}
	}
	if err := e.upstream.flush(ctx, maxPatience, shipments...); err != nil {
		return e.upstream.explain(err)
	}
	first := slices.IndexFunc(refusals, func(err error) bool { return err != nil })
	if first < 0 {
		return nil
	}
	// A partition's records fail from the first refusal on.
	records, refusals = records[first:], refusals[first:]
	switch half := len(records) / 2; {
	case !isForGood(refusals[0]):
		return fmt.Errorf("upstream topic %q: %w", records[0].Topic, e.upstream.explain(refusals[0]))
	case half > 0:
		if err := e.produce(ctx, records[:half], refusals[:half]); err != nil {
			return err
		}
		return e.produce(ctx, records[half:], refusals[half:])
	case errors.Is(refusals[0], kerr.InvalidTimestamp) && !isRedated(records[0]):
		redate(records[0], records[0].Timestamp.UnixMilli(), e.upstream.clock.now())
		return e.produce(ctx, records, refusals)
	}
	return nil
}
