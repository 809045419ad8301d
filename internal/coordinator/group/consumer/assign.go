package consumer

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// A share is one member's part in an assignment that is being computed.
type share struct {
	member *member
	wants  subscription
	given  []grant
}

type grant struct {
	topic *topic
	index int32
}

// An assignor gives every partition of the topics to one share that wants it.
// The shares are in order of member id.
type assignor func(shares []*share, topics []topic)

var assignors = map[string]assignor{"uniform": assignUniformly, "range": assignRanges}

// assignor is the name that most members ask for. The configured order breaks a tie.
func (s *state) assignor(configured []string) string {
	votes := make([]int, len(configured))
	for _, m := range s.members {
		if i := slices.Index(configured, textOf(m.assignor)); i >= 0 {
			votes[i]++
		}
	}
	return configured[slices.Index(votes, slices.Max(votes))]
}

// retarget computes the members' targets for the present generation, unless it is too soon.
func (d *draft) retarget() {
	waited := d.now.UnixMilli() - d.targeted.at // negative if the clock was set back
	tooSoon := d.targeted.at != 0 && waited >= 0 && waited < d.config.Timing(d.id).AssignmentInterval.Milliseconds()
	if d.targeted.epoch >= d.generation.epoch || tooSoon {
		return
	}
	shares := make([]*share, len(d.members))
	for i, m := range d.members {
		shares[i] = &share{member: m, wants: d.subscription(m)}
	}
	assignors[d.assignor(d.config.Assignors)](shares, d.topics())
	for _, s := range shares {
		target := make([]partition, len(s.given))
		for i, g := range s.given {
			target[i] = partition{topic: g.topic.id, index: g.index}
		}
		m := *s.member
		m.target = setOf(target)
		d.put(m)
	}
	d.targeted = targeted{epoch: d.generation.epoch, at: d.now.UnixMilli()}
}

// assignRanges cuts each topic into a run for each subscriber, so that topics
// of equal size line up for joins. Static members come first, in order of
// instance id, which keeps their runs across restarts.
func assignRanges(shares []*share, topics []topic) {
	slices.SortStableFunc(shares, func(a, b *share) int {
		x, y := a.member.instanceID, b.member.instanceID
		switch {
		case x != nil && y != nil:
			return strings.Compare(*x, *y)
		case x != nil:
			return -1
		case y != nil:
			return 1
		}
		return 0
	})
	var subscribers []*share
	for i, t := range topics {
		subscribers = slices.DeleteFunc(append(subscribers[:0], shares...), func(s *share) bool { return !s.wants.has(t.name) })
		next := int32(0)
		for j, s := range subscribers {
			others := int32(len(subscribers) - j)
			for end := next + (t.partitions-next+others-1)/others; next < end; next++ {
				s.given = append(s.given, grant{&topics[i], next})
			}
		}
	}
}

// assignUniformly leaves partitions where they are as far as balance allows.
// In its result no member has two more than another that could take one of its
// partitions. Where all subscribe alike, it moves the fewest that achieves this.
func assignUniformly(shares []*share, topics []topic) {
	kept := keepTargets(shares, topics)
	ranks := ranking(shares)
	slices.SortStableFunc(ranks, func(a, b *share) int { return cmp.Compare(len(a.given), len(b.given)) })

	// Topics with few subscribers go first, while those still have room.
	order := make([]*topic, len(topics))
	for i := range topics {
		order[i] = &topics[i]
	}
	slices.SortStableFunc(order, func(a, b *topic) int { return cmp.Compare(a.interest, b.interest) })
	for _, t := range order {
		for index := range t.partitions {
			if g := (grant{t, index}); !kept[g] {
				ranks.give(slices.IndexFunc(ranks, func(s *share) bool { return s.wants.has(t.name) }), g)
			}
		}
	}
	for ranks.level() {
	}
}

// keepTargets gives each share what is still valid of its member's last target.
func keepTargets(shares []*share, topics []topic) map[grant]bool {
	byID := make(map[topicID]*topic, len(topics))
	for i, t := range topics {
		byID[t.id] = &topics[i]
	}
	kept := map[grant]bool{}
	for _, s := range shares {
		for _, p := range s.member.target {
			g := grant{byID[p.topic], p.index}
			// A target that a classic leader wrote can name anything, and twice.
			if g.topic != nil && p.index >= 0 && p.index < g.topic.partitions && !kept[g] && s.wants.has(g.topic.name) {
				s.given, kept[g] = append(s.given, g), true
			}
		}
	}
	return kept
}

// A ranking holds shares in order of size, the smallest first.
type ranking []*share

// firstWith returns the first position whose share has at least n partitions.
func (r ranking) firstWith(n int) int {
	return sort.Search(len(r), func(i int) bool { return len(r[i].given) >= n })
}

func (r ranking) give(i int, g grant) {
	s, last := r[i], r.firstWith(len(r[i].given)+1)-1
	r[i], r[last] = r[last], s
	s.given = append(s.given, g)
}

func (r ranking) take(i, which int) grant {
	s, first := r[i], r.firstWith(len(r[i].given))
	r[i], r[first] = r[first], s
	g := s.given[which]
	s.given = slices.Delete(s.given, which, which+1)
	return g
}

// level moves partitions from the largest shares to the smallest, and reports whether it moved any.
func (r ranking) level() (moved bool) {
	stuck := map[*share]bool{}
	for from := len(r) - 1; from > 0; {
		if stuck[r[from]] {
			from--
		} else if r.shed(from) {
			moved, from = true, len(r)-1
		} else {
			stuck[r[from]] = true
		}
	}
	return moved
}

// shed moves one partition to the smallest share that wants it and has at least two fewer.
func (r ranking) shed(from int) bool {
	given := r[from].given
	for to := 0; len(r[to].given)+2 <= len(given); to++ {
		var refused *topic
		for which, g := range slices.Backward(given) {
			if g.topic != refused && r[to].wants.has(g.topic.name) {
				r.give(to, r.take(from, which))
				return true
			}
			refused = g.topic
		}
	}
	return false
}
