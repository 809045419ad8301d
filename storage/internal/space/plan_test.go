package space

import (
	"cmp"
	"testing"
)

func TestThePlanFollowsTheRoom(t *testing.T) {
	const headroom = 1000
	// This workspace keeps 200 bytes for sorted keys, besides its room for a segment.
	const largest, forSegment = 400, 400 + sideBytes
	withKeys := func(bytes int64) (w Workspace) {
		w.Cover(largest)
		w.SetKeyBytes("keys", bytes)
		return w
	}
	for name, c := range map[string]struct {
		state  State
		wanted int64
		want   Plan
	}{
		"twice the headroom needs nothing": {
			state: State{Free: 2000, Eviction: EvictionAllowed},
			want:  Plan{Goal: 1000},
		},
		"eviction starts before the room is short": {
			state: State{Free: 1999, Eviction: EvictionAllowed},
			want:  Plan{Goal: 1000, Reclaim: true, EvictTo: 2500},
		},
		"nothing is evicted before the uploader has decided": {
			state: State{Free: 1000},
			want:  Plan{Goal: 1000, Reclaim: true},
		},
		"nothing is evicted if that is forbidden": {
			state: State{Free: 1000, Eviction: EvictionForbidden},
			want:  Plan{Goal: 1000, Reclaim: true},
		},
		"records are dropped only below the headroom": {
			state: State{Free: 999},
			want:  Plan{Goal: 1000, Reclaim: true, DropTo: 1250, Exhausted: true},
		},
		"the budget counts like the volume": {
			state: State{Free: 1 << 40, Unspent: 999},
			want:  Plan{Goal: 1000, Reclaim: true, DropTo: 1250, Exhausted: true},
		},
		"files that are leaving spare the records": {
			state: State{Free: 100, Leaving: 900},
			want:  Plan{Goal: 1000, Reclaim: true},
		},
		"files that are leaving spare the local copies": {
			state: State{Free: 100, Leaving: 1900, Eviction: EvictionAllowed},
			want:  Plan{Goal: 1000, Reclaim: true},
		},
		"a failed allocation raises the goal": {
			state: State{Free: 3000, Eviction: EvictionAllowed}, wanted: 4000,
			want: Plan{Goal: 4000, Reclaim: true, EvictTo: 10_000, DropTo: 5000, Exhausted: true},
		},
		"compaction's wish costs local copies and no records": {
			state: State{Free: 3000, Eviction: EvictionAllowed, Workspace: Workspace{Wanted: 2000}},
			want:  Plan{Goal: 1000, Reclaim: true, EvictTo: 5000},
		},
		"the workspace is not room": {
			state: State{Free: forSegment + 200 + 999, Workspace: withKeys(0)},
			want:  Plan{Goal: 1000, Reclaim: true, DropTo: 1250, Compact: true, Exhausted: true},
		},
		"no record is dropped for borrowed keys": {
			state: State{Free: forSegment + 500, Workspace: withKeys(200 + 500)},
			want:  Plan{Goal: 1000, Reclaim: true, Compact: true, Exhausted: true},
		},
		"keys give their room back below half the goal": {
			state: State{Free: forSegment + 499, Workspace: withKeys(200 + 501)},
			want:  Plan{Goal: 1000, Reclaim: true, ReturnKeys: true, Compact: true, Exhausted: true},
		},
		"a full disk resumes at half the headroom": {
			state: State{Free: 500, Leaving: 500, Full: true},
			want:  Plan{Goal: 1000, Reclaim: true, Resume: true},
		},
		"a full disk does not resume on room that is yet to come": {
			state: State{Free: 499, Leaving: 5000, Full: true},
			want:  Plan{Goal: 1000, Reclaim: true},
		},
		"a full disk does not resume while allocations fail": {
			state: State{Free: 2000, Full: true}, wanted: 1,
			want: Plan{Goal: 1000},
		},
		"a large disk resumes once a large batch fits": {
			state: State{Free: ResumeBytes, Leaving: maxHeadroom, Headroom: maxHeadroom, Full: true},
			want:  Plan{Goal: maxHeadroom, Reclaim: true, Resume: true},
		},
	} {
		s := c.state
		s.Headroom, s.Unspent = cmp.Or(s.Headroom, headroom), cmp.Or(s.Unspent, noBudget)
		if got := s.Plan(c.wanted); got != c.want {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, c.want)
		}
	}
}
