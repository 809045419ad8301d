package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/forward/position"
	"skerry/internal/forward/setaside"
	"skerry/internal/forward/upstream"
	"skerry/internal/health"
)

// maxRanges is how many ranges a verification lists for one partition. The last then takes in the rest.
const maxRanges = 100

// Run returns the records that count as forwarded and are not upstream. It goes on after a route fails.
func Run(
	ctx context.Context, routes []Route, refused *setaside.Store, progress health.Progress,
) (unproven []health.Unproven, failures error) {
	var done, total int64
	for _, r := range routes {
		for _, src := range r.Sources() {
			from, to := src.Forwarded()
			total += to - from
		}
	}
	advance := func(offsets int64) {
		done += offsets
		if progress != nil {
			progress(done, max(done, total))
		}
	}
	for _, r := range routes {
		found, err := verifyRoute(ctx, r, refused, advance)
		unproven = append(unproven, found...)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("[[forward]] %s: %w", r.Name(), err))
		}
	}
	return unproven, failures
}

// A connection is a client beside the route's session, with its own copy of the positions.
type connection struct {
	route     Route
	refused   *setaside.Store
	upstream  *upstream.Client
	positions position.Table
}

func connect(ctx context.Context, r Route, refused *setaside.Store, toProduce bool) (*connection, error) {
	up, err := r.Connect(ctx, toProduce)
	if err != nil {
		return nil, err
	}
	e := &connection{route: r, refused: refused, upstream: up}
	ctx, cancel := context.WithTimeout(ctx, 4*upstream.MinTimeout) // This outlasts a transaction that is left open.
	defer cancel()
	if _, err = up.ClusterID(ctx); err == nil {
		var topic kadm.TopicDetail
		if topic, err = up.DescribeTopic(ctx, r.PositionsTopic()); err == nil && topic.Err == nil {
			err = e.positions.Read(ctx, up, topic)
		}
	}
	if err != nil {
		up.Disconnect()
		return nil, up.Explain(err)
	}
	return e, nil
}

func verifyRoute(
	ctx context.Context, r Route, refused *setaside.Store, advance func(int64),
) (unproven []health.Unproven, err error) {
	e, err := connect(ctx, r, refused, false)
	if err != nil {
		return nil, err
	}
	defer e.upstream.Disconnect()
	for _, src := range r.Sources() {
		found, err := e.verifySource(ctx, src, advance)
		unproven = append(unproven, found...)
		if errors.Is(err, upstream.ErrNoRight) || errors.Is(err, ErrUnreadable) {
			from, to := src.Forwarded()
			unproven = append(unproven, e.unproven(src, from, to-1, err.Error()))
		} else if err != nil {
			return unproven, e.upstream.Explain(err)
		}
	}
	if len(unproven) == 0 {
		r.NoteProven()
	}
	return unproven, nil
}

func (e *connection) unproven(src *Source, first, last int64, reason string) health.Unproven {
	return health.Unproven{
		Topic: src.Origin.Topic, Partition: src.Origin.Partition, FirstOffset: first, LastOffset: last,
		Reason: fmt.Sprintf("forward %s: %s", e.route.Name(), reason),
	}
}

func (e *connection) verifySource(
	ctx context.Context, src *Source, advance func(int64),
) (found []health.Unproven, err error) {
	gaps, _ := src.Absent()
	var missing, lost position.Ranges
	extending := false // the last record was missing too
	err = e.compare(ctx, src, advance, func(digests []digest) error {
		aside := e.setAsideAmong(src, digests)
		for _, d := range digests {
			if d.found || d.accounted && !d.compactedAway && !d.expiredEarly && !aside[d.offset] {
				extending = false
				continue
			}
			reason := fmt.Sprintf("not in upstream topic %q", src.UpstreamTopic)
			switch {
			case aside[d.offset]:
				reason = "set aside in " + setaside.Topic
			case d.compactedAway: // Sending it again would undo a newer value.
				reason = fmt.Sprintf("removed by the compaction of upstream topic %q", src.UpstreamTopic)
			case d.expiredEarly: // It would be deleted again, so it is not held for Resend.
				reason = fmt.Sprintf("deleted by upstream topic %q, which keeps less than its source",
					src.UpstreamTopic)
			case gaps.Has(d.offset):
				missing = missing.With(d.offset, d.offset)
			default:
				missing, lost = missing.With(d.offset, d.offset), lost.With(d.offset, d.offset)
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

// compare looks upstream for a source's forwarded records, and passes each round of marked digests to handle.
func (e *connection) compare(ctx context.Context, src *Source, advance func(int64), handle func([]digest) error) error {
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
				err = handle(digests)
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

// newComparison treats a missing upstream topic as an empty one.
func (e *connection) newComparison(ctx context.Context, src *Source) (*comparison, error) {
	ctx, cancel := context.WithTimeout(ctx, upstream.MinTimeout)
	defer cancel()
	name := src.UpstreamTopic
	topic, err := e.upstream.DescribeTopic(ctx, name)
	c := &comparison{src: src, clock: e.upstream.Clock, upstream: e.upstream.Reader(topic, 0), oldest: -1}
	switch {
	case err != nil || errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
		return c, err
	case errors.Is(topic.Err, kerr.TopicAuthorizationFailed) || !upstream.IsAllowed(topic, kadm.OpRead):
		return nil, upstream.LacksRight(kadm.OpRead, name)
	case topic.Err != nil:
		return nil, fmt.Errorf("upstream topic %q: %w", name, topic.Err)
	}
	partition := src.UpstreamPartition(&e.positions, int32(len(topic.Partitions)))
	c.upstream = e.upstream.Reader(topic, partition)
	if c.retention, err = e.retentionFor(ctx, src); err != nil {
		return nil, err
	}
	local, compactsUpstream := src.LocalRetention()
	c.shorter = upstream.IsLowerLimit(c.retention.Millis, local.Millis) ||
		upstream.IsLowerLimit(c.retention.Bytes, local.Bytes)
	src.NoteRetention(c.retention)
	c.start, c.end, err = e.upstream.Bounds(ctx, name, partition)
	c.next, c.onlyUpstreamCompacts = c.start, c.retention.Compacts && !compactsUpstream
	return c, err
}

// retentionFor returns the settings of a source's upstream topic. If they are hidden, it assumes that the topic is
// compacted exactly if forwarding would have created it so.
func (e *connection) retentionFor(ctx context.Context, src *Source) (upstream.Retention, error) {
	retention, err := e.upstream.TopicRetention(ctx, src.UpstreamTopic)
	if !retention.Known {
		_, retention.Compacts = src.LocalRetention()
	}
	return retention, err
}

// setAsideAmong returns the offsets, among those that were not found, of which the refused topic has a copy.
func (e *connection) setAsideAmong(src *Source, digests []digest) map[int64]bool {
	if !slices.ContainsFunc(digests, func(d digest) bool { return !d.found }) {
		return nil
	}
	where := setaside.Source{Route: e.route.Name(), Topic: src.Origin.Topic, Partition: src.Origin.Partition}
	return e.refused.OffsetsIn(where, digests[0].offset, digests[len(digests)-1].offset)
}
