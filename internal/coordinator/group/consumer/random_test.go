package consumer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A player is a client that follows its protocol, over a network that loses responses.
type player struct {
	*client
	isClassic    bool
	subscription string
	unsure       bool // a request failed, so the next one states everything
}

var subscriptions = []string{
	"topics=t regex=", "topics=t,u regex=", "topics=u,v regex=", "topics=t regex=[uv]", "topics= regex=.*",
	"topics= regex=",
}

// act makes the player's next request. Whatever it has been assigned, it owns until it says otherwise.
func (p *player) act(quirk string) {
	if p.isClassic {
		p.actClassic(quirk)
		return
	}
	expelled := errors.Is(p.err, kerr.UnknownMemberID) || errors.Is(p.err, kerr.FencedMemberEpoch) ||
		errors.Is(p.err, kerr.GroupIDNotFound)
	switch {
	case p.epoch <= 0, expelled:
		p.world.exec(fmt.Sprint("join ", p.id, " ", p.subscription))
	case p.unsure:
		p.world.exec(fmt.Sprint("beat ", p.id, " full ", p.subscription, " ", quirk))
	default:
		p.world.exec(fmt.Sprint("beat ", p.id, " ", quirk))
	}
	p.unsure = p.err != nil || quirk == "lost" || p.unsure && quirk != ""
}

func (p *player) actClassic(quirk string) {
	if !p.machine.HasMembers("g") {
		return
	}
	p.world.exec("classic-beat " + p.id)
	if p.err == nil && !p.unsure {
		return
	}
	if errors.Is(p.err, kerr.UnknownMemberID) {
		p.told = nil
	}
	p.world.exec(fmt.Sprint("classic-join ", p.id, " ", p.subscription))
	if p.err == nil && quirk != "lost" {
		p.world.exec("classic-sync " + p.id)
	}
	p.unsure = p.err != nil || quirk == "lost" || len(p.owns) > len(p.told) // it rejoins after giving something up
}

func TestNoPartitionHasTwoOwnersAndGroupsConverge(t *testing.T) {
	for seed := range uint64(300) {
		r, w := rand.New(rand.NewPCG(seed, 0)), newWorld(t)
		w.echo = true
		w.exec(fmt.Sprint("set migration=up interval=", r.IntN(2)*1000))
		if r.IntN(2) == 0 {
			slices.Reverse(w.config.Assignors)
		}
		w.exec("topic t partitions=6")
		players := make([]*player, 5)
		for i := range players {
			c := &client{world: w, id: string(rune('a' + i))}
			w.clients[c.id], players[i] =
				c, &player{client: c, isClassic: i > 0 && r.IntN(3) == 0, subscription: subscriptions[0]}
		}
		for range 150 {
			disturb(r, w, players[r.IntN(len(players))])
			if problem := doubleOwner(w, players); problem != "" {
				t.Fatalf("seed %d: %s\n%s", seed, problem, &w.out)
			}
		}
		w.exec("disk ok")
		for range 8 {
			w.exec("advance 1s")
			for _, p := range players {
				p.act("")
			}
		}
		if problem := unconverged(w, players); problem != "" {
			w.describe()
			t.Fatalf("seed %d: %s\n%s", seed, problem, &w.out)
		}
	}
}

func disturb(r *rand.Rand, w *world, p *player) {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	switch r.IntN(24) {
	case 0:
		w.exec(pick("restart", "restart compacted"))
	case 1:
		w.exec("advance " + pick("1s", "10s", "25s"))
	case 2:
		w.exec(pick("disk full", "disk ok", "disk ok"))
	case 3:
		name := pick("t", "u", "v")
		w.exec(fmt.Sprint("topic ", name, " partitions=",
			(w.topics[name].partitions+1+r.Int32N(3))*min(1, r.Int32N(4))))
	case 4, 5:
		p.subscription, p.unsure = pick(subscriptions...), true
	case 6:
		if !p.isClassic {
			w.exec("leave " + p.id)
			p.epoch = 0
		} else if w.machine.HasMembers("g") {
			w.exec("classic-leave " + p.id)
			p.unsure = true
		}
	default:
		p.act(pick("", "", "", "quiet", "lost"))
	}
}

// doubleOwner looks at what the clients believe. One that has been evicted has timed out by its own clock too.
func doubleOwner(w *world, players []*player) string {
	var owned partitions
	for _, p := range players {
		if g := w.machine.groups["g"]; g == nil || g.member(p.id) == nil {
			p.told, p.owns = nil, nil
		}
		if p.owns.overlaps(owned) {
			return fmt.Sprintf("%s owns %s, and others own %s", p.id, w.show(p.owns), w.show(owned))
		}
		owned = owned.plus(p.owns)
	}
	return ""
}

func unconverged(w *world, players []*player) string {
	g := w.machine.groups["g"]
	var owned, wanted partitions
	for _, p := range players {
		m := g.member(p.id)
		if m == nil || !slices.Equal(p.owns, m.target) {
			return fmt.Sprintf("%s owns %s", p.id, w.show(p.owns))
		}
		owned = owned.plus(p.owns)
	}
	for name, t := range w.topics {
		for index := range t.partitions {
			if slices.ContainsFunc(players, func(p *player) bool { return p.wants(name) }) {
				wanted = wanted.plus(partitions{{topic: t.id, index: index}})
			}
		}
	}
	if g.name() != "Stable" || !slices.Equal(owned, wanted) {
		return fmt.Sprintf("the members own %s, not %s", w.show(owned), w.show(wanted))
	}
	return ""
}

func (p *player) wants(topic string) bool {
	wanted := [][]string{{"t"}, {"t", "u"}, {"u", "v"}, {"t", "u", "v"}, {"t", "u", "v"}, nil}
	if p.isClassic { // it has no patterns
		wanted[3], wanted[4] = []string{"t"}, nil
	}
	return slices.Contains(wanted[slices.Index(subscriptions, p.subscription)], topic)
}
