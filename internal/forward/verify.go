package forward

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/health"
)

// maxRanges is how many ranges a verification lists for one partition. The last then takes in the rest.
const maxRanges = 100

// verifyAll returns the records that count as forwarded and are not upstream. It goes on after a route fails.
func verifyAll(
	ctx context.Context, routes []vRoute, refused *refusedStore, progress health.Progress,
) (unproven []health.Unproven, failures error) {
	var done, total int64
	for _, r := range routes {
		for _, src := range r.Sources() {
			from, to := src.Forwarded()
			total += to - from
		}
	}
	advance := func(offsets int64) {
		if done += offsets; progress != nil {
			progress(done, max(done, total))
		}
	}
	for _, r := range routes {
		found, err := verifyRoute(ctx, r, refused, advance)
		if unproven = append(unproven, found...); err != nil {
			failures = errors.Join(failures, fmt.Errorf("[[forward]] %s: %w", r.Name(), err))
		}
	}
	return unproven, failures
}

// An errand is a connection beside a route's session, which it neither disturbs nor fences.
type errand struct {
	route    vRoute
	refused  *refusedStore
	upstream *upstream
	book     positionBook
}

func beginErrand(ctx context.Context, r vRoute, refused *refusedStore, toProduce bool) (*errand, error) {
	up, err := r.Connect(ctx, toProduce)
	if err != nil {
		return nil, err
	}
	e := &errand{route: r, refused: refused, upstream: up}
	ctx, cancel := context.WithTimeout(ctx, 4*minPatience) // which outlasts a transaction that is left open
	defer cancel()
	if _, err = up.clusterID(ctx); err == nil {
		var topic kadm.TopicDetail
		if topic, err = up.describe(ctx, r.PositionsTopic()); err == nil && topic.Err == nil {
			err = e.book.read(ctx, up, topic)
		}
	}
	if err != nil {
		up.close()
		return nil, up.explain(err)
	}
	return e, nil
}

func verifyRoute(
	ctx context.Context, r vRoute, refused *refusedStore, advance func(int64),
) (unproven []health.Unproven, err error) {
	e, err := beginErrand(ctx, r, refused, false)
	if err != nil {
		return nil, err
	}
	defer e.upstream.close()
	for _, src := range r.Sources() {
		found, err := e.verifySource(ctx, src, advance)
		unproven = append(unproven, found...)
		if errors.Is(err, errNoRight) || errors.Is(err, errUnreadable) {
			from, to := src.Forwarded()
			unproven = append(unproven, e.unproven(src, from, to-1, err.Error()))
		} else if err != nil {
			return unproven, e.upstream.explain(err)
		}
	}
	if len(unproven) == 0 {
		r.NoteProven()
	}
	return unproven, nil
}

func (e *errand) unproven(src *vSource, first, last int64, reason string) health.Unproven {
	return health.Unproven{
		Topic: src.origin.topic, Partition: src.origin.partition, FirstOffset: first, LastOffset: last,
		Reason: fmt.Sprintf("forward %s: %s", e.route.Name(), reason),
	}
}

func (e *errand) verifySource(ctx context.Context, src *vSource, advance func(int64)) (found []health.Unproven, err error) {
	gaps, _ := src.Absent()
	var missing, lost spans
	extending := false // the last record was missing too
	err = e.compare(ctx, src, advance, func(digests []digest) error {
		aside := e.setAsideAmong(src, digests)
		for _, d := range digests {
			if d.found || d.accounted && !d.erased && !d.outlived && !aside[d.offset] {
				extending = false
				continue
			}
			reason := fmt.Sprintf("not in upstream topic %q", src.upstreamTopic)
			switch {
			case aside[d.offset]:
				reason = "set aside in " + RefusedTopic
			case d.erased: // to send it again would undo a newer value
				reason = fmt.Sprintf("removed by the compaction of upstream topic %q", src.upstreamTopic)
			case d.outlived: // it would be deleted again, so it is not held for Resend
				reason = fmt.Sprintf("deleted by upstream topic %q, which keeps less than its source", src.upstreamTopic)
			case gaps.has(d.offset):
				missing = missing.with(d.offset, d.offset)
			default:
				missing, lost = missing.with(d.offset, d.offset), lost.with(d.offset, d.offset)
			}
			next, last := e.unproven(src, d.offset, d.offset, reason), len(found)-1
			if extending && found[last].Reason == next.Reason || len(found) == maxRanges {
				found[last].LastOffset = d.offset
			} else {
				found = append(found, next)
			}
			extending = true
		}
		return nil
	})
	if err == nil {
		src.NoteMissing(missing, lost)
	}
	return found, err
}

// compare gives judge each round of a source's claimed records, marked with whether they are accounted for.
func (e *errand) compare(ctx context.Context, src *vSource, advance func(int64), judge func([]digest) error) error {
	from, to := src.Forwarded()
	if from == to {
		return nil
	}
	c, err := e.newComparison(ctx, src)
	if err != nil {
		return err
	}
	c.alive = func() { advance(0) }
	for from < to {
		digests, next, err := src.sample(ctx, from, to, roundRecords)
		if err == nil && len(digests) > 0 {
			if err = c.round(ctx, digests); err == nil {
				err = judge(digests)
			}
		}
		if err != nil {
			return err
		}
		advance(next - from)
		from = next
	}
	return nil
}

// newComparison takes an upstream topic that is missing for an empty one.
func (e *errand) newComparison(ctx context.Context, src *vSource) (*comparison, error) {
	ctx, cancel := context.WithTimeout(ctx, minPatience)
	defer cancel()
	name := src.upstreamTopic
	topic, err := e.upstream.describe(ctx, name)
	c := &comparison{src: src, upstream: e.upstream.reader(topic, 0), oldest: -1}
	switch {
	case err != nil || errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
		return c, err
	case errors.Is(topic.Err, kerr.TopicAuthorizationFailed) || !may(topic, kadm.OpRead):
		return nil, lacksRight(kadm.OpRead, name)
	case topic.Err != nil:
		return nil, fmt.Errorf("upstream topic %q: %w", name, topic.Err)
	}
	partition := src.UpstreamPartition(&e.book, int32(len(topic.Partitions)))
	c.upstream = e.upstream.reader(topic, partition)
	if c.keeps, err = e.retentionFor(ctx, src); err != nil {
		return nil, err
	}
	local, compactsUpstream := src.LocalRetention()
	c.shorter = isLess(c.keeps.millis, local.millis) || isLess(c.keeps.bytes, local.bytes)
	src.NoteRetention(c.keeps)
	c.start, c.end, err = e.upstream.bounds(ctx, name, partition)
	c.next, c.erases = c.start, c.keeps.compacts && !compactsUpstream
	return c, err
}

// retentionFor takes an upstream topic that hides its settings to be compacted if it would have been made so.
func (e *errand) retentionFor(ctx context.Context, src *vSource) (retention, error) {
	keeps, err := e.upstream.retention(ctx, src.upstreamTopic)
	if !keeps.known {
		_, keeps.compacts = src.LocalRetention()
	}
	return keeps, err
}

// setAsideAmong returns the offsets, among those that were not found, of which RefusedTopic has a copy.
func (e *errand) setAsideAmong(src *vSource, digests []digest) map[int64]bool {
	if !slices.ContainsFunc(digests, func(d digest) bool { return !d.found }) {
		return nil
	}
	where := place{route: e.route.Name(), topic: src.origin.topic, partition: src.origin.partition}
	return e.refused.setAsideIn(where, digests[0].offset, digests[len(digests)-1].offset)
}
