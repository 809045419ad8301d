package forward

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/base/uplink"
	"skerry/internal/forward/position"
	"skerry/internal/forward/upstream"
	"skerry/internal/forward/verify"
	"skerry/internal/health"
)

// Verify reads the upstream topics back, and returns the local records that count as forwarded and are not there.
// It changes nothing upstream. What it finds missing is kept from retention, until Resend has sent it.
// An error means that an upstream could not be asked, and comes with what the others showed.
func (f *Forwarder) Verify(ctx context.Context, progress health.Progress) ([]health.Unproven, error) {
	return verify.Run(ctx, f.verifiedRoutes(), f.refused, progress)
}

// Resend sends again what has been set aside, and what the last Verify found missing.
func (f *Forwarder) Resend(ctx context.Context, progress health.Progress) (health.Resent, error) {
	if !f.resending.TryLock() {
		return health.Resent{}, errors.New("records are already being sent again")
	}
	defer f.resending.Unlock()
	return verify.Resend(ctx, f.verifiedRoutes(), f.refused, progress)
}

func (f *Forwarder) verifiedRoutes() (routes []verify.Route) {
	for _, r := range f.currentRoutes() {
		routes = append(routes, verifiedRoute{r})
	}
	return routes
}

// verifiedRoute implements [verify.Route].
type verifiedRoute struct{ r *route }

func (v verifiedRoute) Name() string { return v.r.Name }

func (v verifiedRoute) PositionsTopic() string { return v.r.PositionsName(v.r.f.Site) }

func (v verifiedRoute) Takes(topic string) bool { return v.r.takes(topic) }

func (v verifiedRoute) NoteProven() { v.r.noteProven() }

func (v verifiedRoute) Connect(ctx context.Context, toProduce bool) (*upstream.Client, error) {
	var options []kgo.Opt
	// Each flush has a deadline. The client's own delivery timeout would count from a record's timestamp.
	if toProduce {
		options = v.r.plainProducerOptions(upstream.MinTimeout)
	}
	return v.r.connect(uplink.WithPriority(ctx, uplink.Priority(v.r.Priority)), options...)
}

func (v verifiedRoute) Sources() (sources []*verify.Source) {
	for _, t := range v.r.snapshots() {
		for _, src := range t.sources {
			sources = append(sources, v.r.toVerify(src))
		}
	}
	return sources
}

func (v verifiedRoute) Source(name string, partition int32) *verify.Source {
	r := v.r
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.topics[name]; t != nil && int(partition) < len(t.sources) {
		return r.toVerify(t.sources[partition])
	}
	deleted := r.newSource(&topic{name: name, upstream: r.UpstreamName(r.f.Site, name)}, partition, nil)
	deleted.lineage = &position.Lineage{}
	return r.toVerify(deleted)
}

func (r *route) toVerify(src *source) *verify.Source {
	return &verify.Source{
		Origin: src.origin, UpstreamTopic: src.topic.upstream, Log: src.log, Filter: &src.filter,
		MaxRecordBytes: r.f.maxRecordBytes(), State: verifiedSource{r, src},
	}
}

// verifiedSource implements [verify.State].
type verifiedSource struct {
	r   *route
	src *source
}

func (v verifiedSource) Absent() (gaps, missing position.Ranges) {
	v.r.mu.Lock()
	defer v.r.mu.Unlock()
	return v.src.covered.Gaps, v.src.missing
}

func (v verifiedSource) LocalRetention() (local upstream.Retention, compactsUpstream bool) {
	t := v.r.localOf(v.src.topic)
	return upstream.RetentionOf(t), v.r.compactsUpstream(t)
}

// Forwarded returns the range of a source's records that count as forwarded.
func (v verifiedSource) Forwarded() (from, to int64) {
	r, src := v.r, v.src
	r.mu.Lock()
	defer r.mu.Unlock()
	return min(max(src.log.Bounds().Start, src.covered.Since), src.stored), src.stored
}

func (v verifiedSource) NoteMissing(missing, lost position.Ranges) {
	r, src := v.r, v.src
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.released || len(missing)+len(src.missing) == 0 {
		return
	}
	src.missing, src.lost = missing, lost
	r.holdUnsent(src)
	signal(r.f.saveDue)
}

// hasLost reports whether the box still has a record that the upstream has lost. The caller holds the route's lock.
func (src *source) hasLost() bool {
	return len(src.lost) > 0 && src.lost[len(src.lost)-1][1] >= src.log.Bounds().Start
}

// hasGivenUp reports whether records are missing upstream, and all of them are known gaps. The caller holds the route's
// lock.
func (src *source) hasGivenUp() bool {
	return len(src.missing) > 0 && src.missing[len(src.missing)-1][1] >= src.log.Bounds().Start && !src.hasLost()
}

// NoteRetention has the status show an upstream topic's changed settings at once, and the session read them again.
func (v verifiedSource) NoteRetention(retention upstream.Retention) {
	r, t := v.r, v.src.topic
	r.mu.Lock()
	defer r.mu.Unlock()
	if retention.Known && retention != t.latestRetention() {
		t.verified.Store(&retention)
		r.wake()
	}
}

// latestRetention returns the newest known settings of the upstream topic. The caller holds the route's lock.
func (t *topic) latestRetention() upstream.Retention {
	if retention := t.verified.Load(); retention != nil {
		return *retention
	}
	return t.retention
}

// UpstreamPartition returns the upstream partition that a source goes to.
func (v verifiedSource) UpstreamPartition(table *position.Table, partitions int32) int32 {
	r, src := v.r, v.src
	positions := table.Of(src.key())
	at, found := position.Furthest(positions, r.f.history.Incarnations(src.lineage))
	if !found && len(positions) > 0 {
		at, found = positions[len(positions)-1], true
	}
	if found && at.Partition < partitions {
		return at.Partition
	}
	return r.pickPartition(src, partitions)
}

// NoteArrived takes a record out of the source's gaps. The session stores that with its next commit.
func (v verifiedSource) NoteArrived(offset int64) {
	r, src := v.r, v.src
	r.mu.Lock()
	defer r.mu.Unlock()
	if !src.covered.Gaps.Has(offset) {
		return
	}
	src.covered.Gaps, src.mustStore = src.covered.Gaps.Without(offset), true
	r.wake()
}
