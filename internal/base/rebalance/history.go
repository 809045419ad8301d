package rebalance

import (
	"container/list"
	"slices"
	"time"

	"skerry/internal/base/clip"
)

// Limits on what is remembered. The oldest goes first.
const (
	maxRebalances = 20      // of one group
	maxEvents     = 16      // of one rebalance
	maxBytes      = 2 << 20 // of all groups

	groupOverhead     = 192
	rebalanceOverhead = 96
	eventOverhead     = 200
)

// A Rebalance lasts from an event until every member has its partitions.
type Rebalance struct {
	Started time.Time `json:"started"`
	// TookSeconds and Generation, the one that it led to, are nil while it is under way.
	TookSeconds *float64 `json:"took_seconds"`
	Generation  *int32   `json:"generation"`
	// Events holds the one that began it, and the latest others. Omitted counts those between.
	Events  []Event `json:"events"`
	Omitted int     `json:"omitted_events,omitempty"`
}

// A Report is what the admin port says about a group.
type Report struct {
	Group      string      `json:"group"`
	Rebalances []Rebalance `json:"rebalances"` // oldest first
}

// A Log holds the recent rebalances of all groups. The zero value is empty.
type Log struct {
	groups map[string]*group
	recent list.List // of *group, by their latest event
	bytes  int
}

type group struct {
	id         string
	rebalances []Rebalance // never empty
	place      *list.Element
	bytes      int
}

func (g *group) latest() *Rebalance { return &g.rebalances[len(g.rebalances)-1] }

// Add puts an event in the group's rebalance, which it begins if none is under way.
func (l *Log) Add(groupID string, e Event) {
	for _, text := range []*string{&e.ID, &e.InstanceID, &e.ClientID, &e.Reason} {
		*text = clip.Text(*text)
	}
	g := l.touch(groupID)
	g.explain(&e)
	if len(g.rebalances) == 0 || g.latest().TookSeconds != nil {
		g.rebalances = slices.Delete(g.rebalances, 0, max(0, len(g.rebalances)+1-maxRebalances))
		g.rebalances = append(g.rebalances, Rebalance{Started: e.Time})
	}
	r := g.latest()
	if len(r.Events) == maxEvents {
		r.Events, r.Omitted = slices.Delete(r.Events, 1, 2), r.Omitted+1
	}
	r.Events = append(r.Events, e)

	size := g.size()
	l.bytes, g.bytes = l.bytes+size-g.bytes, size
	for l.bytes > maxBytes {
		l.Forget(l.recent.Front().Value.(*group).id)
	}
}

func (l *Log) touch(groupID string) *group {
	g := l.groups[groupID]
	if g == nil {
		if l.groups == nil {
			l.groups = map[string]*group{}
		}
		g = &group{id: groupID}
		l.groups[groupID], g.place = g, l.recent.PushBack(g)
	}
	l.recent.MoveToBack(g.place)
	return g
}

func (g *group) size() int {
	size := groupOverhead + len(g.id)
	for _, r := range g.rebalances {
		size += rebalanceOverhead + eventOverhead*cap(r.Events)
		for _, e := range r.Events {
			size += len(e.ID) + len(e.InstanceID) + len(e.ClientID) + len(e.Host) + len(e.Reason)
		}
	}
	return size
}

// UnderWay reports whether the group has a rebalance that has not been ended.
func (l *Log) UnderWay(groupID string) bool {
	g := l.groups[groupID]
	return g != nil && g.latest().TookSeconds == nil
}

// End ends the rebalance that is under way.
func (l *Log) End(groupID string, now time.Time, generation int32) {
	r := l.groups[groupID].latest()
	r.TookSeconds, r.Generation = new(now.Sub(r.Started).Round(time.Millisecond).Seconds()), &generation
}

// Forget drops a group's rebalances.
func (l *Log) Forget(groupID string) {
	if g := l.groups[groupID]; g != nil {
		l.bytes -= g.bytes
		l.recent.Remove(g.place)
		delete(l.groups, groupID)
	}
}

// Report returns a copy of a group's rebalances.
func (l *Log) Report(groupID string) Report {
	report := Report{Group: groupID, Rebalances: []Rebalance{}}
	if g := l.groups[groupID]; g != nil {
		for _, r := range g.rebalances {
			r.Events = slices.Clone(r.Events)
			report.Rebalances = append(report.Rebalances, r)
		}
	}
	return report
}
