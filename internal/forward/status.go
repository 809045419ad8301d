package forward

import (
	"cmp"
	"slices"
	"time"

	"skerry/internal/forward/upstream"
	"skerry/internal/health"
	"skerry/storage"
)

const (
	maxListedProblems = 10
	measureTime       = 100 * time.Millisecond
)

// stats has a route's counters and its current problem.
type stats struct {
	sent, dropped int64
	problem       string
	problemSince  time.Time
	drain         health.Drain // since the link last failed
}

// setProblem logs the first failure of an outage, a change of cause, and its end.
func (r *route) setProblem(problem string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := &r.stats
	switch problem {
	case t.problem:
		return
	case "":
		r.log.Info("forwarding works again", "after", time.Since(t.problemSince).Round(time.Second))
	default:
		r.log.Warn("forwarding is interrupted, and is tried again until the cause is gone", "reason", problem)
	}
	if t.problem == "" {
		t.problemSince = time.Now()
	}
	t.problem, t.drain = problem, health.Drain{}
}

// problem returns the route's current problem. It includes a failure that the client is still retrying, which ends the
// session only at the timeout. The caller holds the route's lock.
func (r *route) problem() (problem string, since time.Time) {
	if up := r.awaited.Load(); up != nil && r.stats.problem == "" {
		if since, cause := up.CurrentOutage(); cause != nil {
			return cause.Error(), since
		}
	}
	return r.stats.problem, r.stats.problemSince
}

// Status describes every route. It returns nil if there are no routes and no orphans.
func (f *Forwarder) Status() *health.Forwarding {
	routes, orphans := f.currentRoutes(), f.orphans.Describe()
	if len(routes)+len(orphans) == 0 {
		return nil
	}
	status := &health.Forwarding{Routes: []health.Route{}, Orphans: orphans[:min(len(orphans), maxListedProblems)]}
	for _, r := range routes {
		status.Routes = append(status.Routes, r.status(time.Now()))
	}
	if log := f.refused.Log(); log != nil {
		bounds := log.Bounds()
		status.SetAside = bounds.End - bounds.Start
	}
	return status
}

func (r *route) status(now time.Time) health.Route {
	status := health.Route{Name: r.Name, Brokers: r.Brokers, Priority: r.Priority}
	var behind []unsent
	r.mu.Lock()
	for _, t := range r.topics {
		for _, src := range t.sources {
			bounds := src.log.Bounds()
			status.UnconfirmedRecords += max(bounds.Start-max(src.done, src.began, src.reported), 0)
			if from := max(src.done, bounds.Start); from < bounds.Stable {
				status.BacklogRecords += bounds.Stable - from
				behind = append(behind, unsent{src, from})
			}
		}
		if t.problem != "" {
			status.Stuck = append(status.Stuck, health.StuckTopic{Topic: t.name, Problem: t.problem})
		}
		r.describeUpstreamTopic(t, &status)
	}
	status.Proof, status.SharedName, status.Diverged = r.proof(), r.evidence.hasDuplicate(), r.evidence.diverged
	status.GivenUp, status.UnmatchedRecords = r.givenUp(), r.matches.Count()
	if err := r.CheckLogin(); err != nil {
		status.Off, status.Problem = true, err.Error()
	}
	t := &r.stats
	status.Topics, status.SentRecords, status.DroppedRecords = len(r.topics), t.sent, t.dropped
	if problem, since := r.problem(); problem != "" {
		status.Problem, status.ProblemSeconds = problem, max(now.Sub(since), 0).Seconds()
	} else {
		status.SecondsUntilDrained = t.drain.Forecast(now, status.BacklogRecords)
	}
	r.mu.Unlock()

	r.f.withheld.Describe(&status, now)
	r.measure(behind, now, &status)
	slices.SortFunc(status.Stuck, func(a, b health.StuckTopic) int { return cmp.Compare(a.Topic, b.Topic) })
	status.Stuck = status.Stuck[:min(len(status.Stuck), maxListedProblems)]
	slices.SortFunc(status.UpstreamTopics, func(a, b health.UpstreamTopic) int {
		return cmp.Or(cmp.Compare(b.ExpiredRecords, a.ExpiredRecords), cmp.Compare(b.Shortfall, a.Shortfall),
			cmp.Compare(a.Topic, b.Topic))
	})
	status.UpstreamTopics = status.UpstreamTopics[:min(len(status.UpstreamTopics), maxListedProblems)]
	return status
}

// describeUpstreamTopic lists an upstream topic that may not keep records as they were sent. The caller holds the
// route's lock.
func (r *route) describeUpstreamTopic(t *topic, status *health.Route) {
	retention := t.latestRetention()
	described := health.UpstreamTopic{
		Shortfall:      retention.Shortfall(upstream.RetentionOf(t.local), r.OneToOne()),
		Hidden:         t.detail.Topic != "" && !retention.Known,
		ExpiredRecords: t.expired, RedatedRecords: t.redated,
		AppendTime: retention.AppendTime,
	}
	if described != (health.UpstreamTopic{}) {
		described.Topic = t.upstream
		status.UpstreamTopics = append(status.UpstreamTopics, described)
	}
}

// unsent is where a source's backlog starts.
type unsent struct {
	src  *source
	from int64
}

// measure adds the backlog's size and age. It may read the disk, so it remembers what it found.
func (r *route) measure(behind []unsent, now time.Time, status *health.Route) {
	r.measuring.Lock()
	defer r.measuring.Unlock()
	firsts := make(map[unsent]storage.Unread, len(behind))
	for _, u := range behind {
		first, found := r.firsts[u]
		if !found {
			if time.Since(now) > measureTime {
				continue // The next call gets further.
			}
			if first, found, _ = u.src.log.FirstUnread(u.from); !found {
				continue // The backlog has only markers, or cannot be read, which the route reports itself.
			}
		}
		firsts[u] = first
		bytes, waited, _ := u.src.log.Backlog(first, r.f.Store.Clock().Read())
		status.BacklogBytes += bytes
		status.BacklogSeconds = max(status.BacklogSeconds, float64(waited)/1000)
	}
	r.firsts = firsts
}
