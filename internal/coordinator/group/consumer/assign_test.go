package consumer

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// reassign runs the uniform assignor, makes its result the members' targets, and counts the partitions that changed
// hands.
func reassign(t *testing.T, members []*member, topics []topic) (assignees []*assignee, moved int) {
	t.Helper()
	for _, m := range members {
		assignees = append(assignees, &assignee{member: m, wants: subscription{named: m.topics}})
	}
	assignUniformly(assignees, topics)
	given, total := map[grant]bool{}, 0
	for _, s := range assignees {
		var target []partition
		for _, g := range s.given {
			if given[g] || !s.wants.has(g.topic.name) {
				t.Fatalf("%s-%d is given twice, or to a member that does not want it", g.topic.name, g.index)
			}
			given[g], target = true, append(target, partition{topic: g.topic.id, index: g.index})
		}
		moved += len(s.member.target.minus(setOf(target)))
		s.member.target = target
	}
	for _, topic := range topics {
		total += int(topic.partitions)
	}
	if len(given) != total {
		t.Fatalf("%d of %d partitions are given", len(given), total)
	}
	return assignees, moved
}

func randomTopics(r *rand.Rand) (topics []topic, names []string) {
	for i := range 1 + r.IntN(6) {
		names = append(names, fmt.Sprint(i))
		topics = append(topics, topic{name: names[i], id: topicID{byte(i)}, partitions: 1 + r.Int32N(20)})
	}
	return topics, names
}

func TestUniformMovesTheFewestAmongEqualMembers(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		topics, names := randomTopics(r)
		var members []*member
		for range 6 {
			members = slices.DeleteFunc(members, func(*member) bool { return r.IntN(4) == 0 })
			for range 1 + r.IntN(3) {
				members = append(members, &member{profile: profile{topics: names}})
			}
			least := fewestMoves(members, topics)
			assignees, moved := reassign(t, members, topics)
			spread := len(assignees[len(assignees)-1].given) - len(assignees[0].given)
			if moved != least || spread > 1 {
				t.Fatalf("seed %d: moved %d where %d would do, and shares differ by %d", seed, moved, least, spread)
			}
		}
	}
}

// fewestMoves lets the members that have most keep the shares that are one larger.
func fewestMoves(members []*member, topics []topic) (moves int) {
	total, sizes := 0, []int{}
	for _, t := range topics {
		total += int(t.partitions)
	}
	for _, m := range members {
		sizes = append(sizes, len(m.target))
	}
	slices.Sort(sizes)
	for i, size := range sizes {
		moves += max(0, size-(total+i)/len(sizes))
	}
	return moves
}

func TestUniformIsBalancedAndStickyAmongDifferentMembers(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		topics, names := randomTopics(r)
		members := []*member{{profile: profile{topics: names}}}
		for range 6 {
			members = append(members, &member{
				profile: profile{
					topics: slices.DeleteFunc(slices.Clone(names), func(string) bool { return r.IntN(2) == 0 }),
				},
			})
			assignees, _ := reassign(t, members, topics)
			for _, rich := range assignees {
				for _, poor := range assignees {
					if len(rich.given) > len(poor.given)+1 && slices.ContainsFunc(rich.given, func(g grant) bool {
						return poor.wants.has(g.topic.name)
					}) {
						t.Fatalf("seed %d: a member with %d could give to one with %d",
							seed, len(rich.given), len(poor.given))
					}
				}
			}
			if _, moved := reassign(t, members, topics); moved > 0 {
				t.Fatalf("seed %d: moved %d though nothing had changed", seed, moved)
			}
		}
	}
}

func TestUniformAtTheLimitsOfTheBroker(t *testing.T) {
	topics := []topic{{name: "t", partitions: 50_000}}
	var members []*member
	for _, size := range []int{1, 2000} {
		for len(members) < size {
			members = append(members, &member{profile: profile{topics: []string{"t"}}})
		}
		if assignees, _ := reassign(t, members, topics); len(assignees[0].given) != 50_000/size {
			t.Errorf("the smallest of %d shares is %d", size, len(assignees[0].given))
		}
	}
}
