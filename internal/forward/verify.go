package forward

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/base/uplink"
	"skerry/internal/health"
)

// maxRanges is how many ranges a verification lists for one partition. The last then takes in the rest.
const maxRanges = 100

// Verify reads the upstream topics back, and returns the local records that count as forwarded and are not there.
// It changes nothing upstream. What it finds missing is kept from retention, until Resend has sent it.
// An error means that an upstream could not be asked, and comes with what the others showed.
func (f *Forwarder) Verify(ctx context.Context, progress health.Progress) (unproven []health.Unproven, failures error) {
	routes := f.currentRoutes()
	var done, total int64
	for _, r := range routes {
		for _, t := range r.snapshots() {
			for _, src := range t.sources {
				from, to := r.claim(src)
				total += to - from
			}
		}
	}
	advance := func(offsets int64) {
		if done += offsets; progress != nil {
			progress(done, max(done, total))
		}
	}
	for _, r := range routes {
		found, err := r.verify(ctx, advance)
		if unproven = append(unproven, found...); err != nil {
			failures = errors.Join(failures, fmt.Errorf("[[forward]] %s: %w", r.Name, err))
		}
	}
	return unproven, failures
}

// claim returns the range of a source's records that count as forwarded.
func (r *route) claim(src *source) (from, to int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return min(max(src.log.Bounds().Start, src.covered.Since), src.stored), src.stored
}

// An errand is a connection beside a route's session, which it neither disturbs nor fences.
type errand struct {
	*route
	upstream *upstream
	book     positionBook
}

func (r *route) beginErrand(ctx context.Context, options ...kgo.Opt) (*errand, error) {
	up, err := r.connect(uplink.WithPriority(ctx, uplink.Priority(r.Priority)), options...)
	if err != nil {
		return nil, err
	}
	e := &errand{route: r, upstream: up}
	ctx, cancel := context.WithTimeout(ctx, 4*minPatience) // which outlasts a transaction that is left open
	defer cancel()
	if _, err = up.clusterID(ctx); err == nil {
		var topic kadm.TopicDetail
		if topic, err = up.describe(ctx, r.PositionsName(r.f.Site)); err == nil && topic.Err == nil {
			err = e.book.read(ctx, up, topic)
		}
	}
	if err != nil {
		up.close()
		return nil, up.explain(err)
	}
	return e, nil
}

func (r *route) verify(ctx context.Context, advance func(int64)) (unproven []health.Unproven, err error) {
	e, err := r.beginErrand(ctx)
	if err != nil {
		return nil, err
	}
	defer e.upstream.close()
	for _, t := range r.snapshots() {
		for _, src := range t.sources {
			found, err := e.verifySource(ctx, src, advance)
			unproven = append(unproven, found...)
			if errors.Is(err, errNoRight) || errors.Is(err, errUnreadable) {
				from, to := r.claim(src)
				unproven = append(unproven, r.unproven(src, from, to-1, err.Error()))
			} else if err != nil {
				return unproven, e.upstream.explain(err)
			}
		}
	}
	if len(unproven) == 0 {
		r.noteProven()
	}
	return unproven, nil
}

func (r *route) unproven(src *source, first, last int64, reason string) health.Unproven {
	return health.Unproven{
		Topic: src.topic.name, Partition: src.partition, FirstOffset: first, LastOffset: last,
		Reason: fmt.Sprintf("forward %s: %s", r.Name, reason),
	}
}

func (e *errand) verifySource(ctx context.Context, src *source, advance func(int64)) (found []health.Unproven, err error) {
	e.mu.Lock()
	gaps := src.covered.Gaps
	e.mu.Unlock()
	var missing, lost spans
	extending := false // the last record was missing too
	err = e.compare(ctx, src, advance, func(digests []digest) error {
		aside := e.f.setAsideAmong(e.Name, src, digests)
		for _, d := range digests {
			if d.found || d.accounted && !d.erased && !d.outlived && !aside[d.offset] {
				extending = false
				continue
			}
			reason := fmt.Sprintf("not in upstream topic %q", src.topic.upstream)
			switch {
			case aside[d.offset]:
				reason = "set aside in " + RefusedTopic
			case d.erased: // to send it again would undo a newer value
				reason = fmt.Sprintf("removed by the compaction of upstream topic %q", src.topic.upstream)
			case d.outlived: // it would be deleted again, so it is not held for Resend
				reason = fmt.Sprintf("deleted by upstream topic %q, which keeps less than its source", src.topic.upstream)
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
		e.noteMissing(src, missing, lost)
	}
	return found, err
}

func (r *route) noteMissing(src *source, missing, lost spans) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.released || len(missing)+len(src.missing) == 0 {
		return
	}
	src.missing, src.lost = missing, lost
	r.keepUnsent(src)
	signal(r.f.notesDue)
}

// hasLost needs the route's lock.
func (src *source) hasLost() bool {
	return len(src.lost) > 0 && src.lost[len(src.lost)-1][1] >= src.log.Bounds().Start
}

// hasGivenUp needs the route's lock.
func (src *source) hasGivenUp() bool {
	return len(src.missing) > 0 && src.missing[len(src.missing)-1][1] >= src.log.Bounds().Start && !src.hasLost()
}

// compare gives judge each round of a source's claimed records, marked with whether they are accounted for.
func (e *errand) compare(ctx context.Context, src *source, advance func(int64), judge func([]digest) error) error {
	from, to := e.claim(src)
	if from == to {
		return nil
	}
	c, err := e.newComparison(ctx, src)
	if err != nil {
		return err
	}
	c.alive = func() { advance(0) }
	for from < to {
		digests, next, err := e.sample(ctx, src, from, to, roundRecords)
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
func (e *errand) newComparison(ctx context.Context, src *source) (*comparison, error) {
	ctx, cancel := context.WithTimeout(ctx, minPatience)
	defer cancel()
	name := src.topic.upstream
	topic, err := e.upstream.describe(ctx, name)
	c := &comparison{route: e.route, src: src, upstream: upstreamPartition{upstream: e.upstream, topic: topic}, oldest: -1}
	switch {
	case err != nil || errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
		return c, err
	case errors.Is(topic.Err, kerr.TopicAuthorizationFailed) || !may(topic, kadm.OpRead):
		return nil, lacksRight(kadm.OpRead, name)
	case topic.Err != nil:
		return nil, fmt.Errorf("upstream topic %q: %w", name, topic.Err)
	}
	c.upstream.partition = e.partitionOf(src, int32(len(topic.Partitions)))
	if c.keeps, err = e.retentionFor(ctx, src); err != nil {
		return nil, err
	}
	if local := e.localOf(src.topic); local != nil {
		source := retentionOf(local)
		c.shorter = isLess(c.keeps.millis, source.millis) || isLess(c.keeps.bytes, source.bytes)
	}
	e.noteSettings(src.topic, c.keeps)
	c.start, c.end, err = e.upstream.bounds(ctx, name, c.upstream.partition)
	c.next, c.erases = c.start, c.keeps.compacts && !e.compactsUpstream(e.localOf(src.topic))
	return c, err
}

// noteSettings has the status show an upstream topic's changed settings at once, and the session read them again.
func (r *route) noteSettings(t *topic, keeps retention) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if keeps.known && keeps != t.latestKeeps() {
		t.verified.Store(&keeps)
		r.wake()
	}
}

// latestKeeps needs the route's lock.
func (t *topic) latestKeeps() retention {
	if keeps := t.verified.Load(); keeps != nil {
		return *keeps
	}
	return t.keeps
}

// retentionFor takes an upstream topic that hides its settings to be compacted if it would have been made so.
func (e *errand) retentionFor(ctx context.Context, src *source) (retention, error) {
	keeps, err := e.upstream.retention(ctx, src.topic.upstream)
	if !keeps.known {
		keeps.compacts = e.compactsUpstream(e.localOf(src.topic))
	}
	return keeps, err
}

// partitionOf returns the upstream partition that a source goes to.
func (e *errand) partitionOf(src *source, partitions int32) int32 {
	positions := e.book.of(src)
	at, found := furthest(positions, e.f.history.runs(src.lineage))
	if !found && len(positions) > 0 {
		at, found = positions[len(positions)-1], true
	}
	if found && at.Partition < partitions {
		return at.Partition
	}
	return e.spread(src, partitions)
}

// setAsideAmong returns the offsets, among those that were not found, of which RefusedTopic has a copy.
func (f *Forwarder) setAsideAmong(route string, src *source, digests []digest) map[int64]bool {
	if !slices.ContainsFunc(digests, func(d digest) bool { return !d.found }) {
		return nil
	}
	return f.setAsideIn(place{route, src.topic.name, src.partition}, digests[0].offset, digests[len(digests)-1].offset)
}

func (f *Forwarder) setAsideIn(where place, first, last int64) map[int64]bool {
	aside := map[int64]bool{}
	f.eachRefused(func(c refusedCopy) {
		if c.place == where && first <= c.offset && c.offset <= last {
			aside[c.offset] = true
		}
	})
	return aside
}
