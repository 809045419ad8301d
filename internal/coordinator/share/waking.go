package share

import (
	"bytes"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/clip"
	"skerry/protocol"
)

// A resting group copies no delayed records, and retention could remove one before it is due.
// So a delayed record wakes the groups that rest on its topic.

// crowdShare of the limit on groups is the most that a record wakes of those that are not standing. More on one
// topic are what a program has left behind, and with a delayed record each they would never rest or expire again.
const crowdShare = 8

// sleepers remembers which groups a delayed record on a topic would wake. It needs the coordinator's lock.
type sleepers map[[16]byte][]string

// sleepersOn returns the standing groups first.
func (reg *registry) sleepersOn(topic [16]byte) []string {
	if reg.lives.resting == 0 {
		return nil
	}
	if ids, known := reg.lives.sleepers[topic]; known {
		return ids
	}
	var standing, passing []string
	for id, l := range reg.lives.byID {
		switch {
		case !bytes.Contains(l.packed, topic[:]): // a topic's id is random, so nothing else looks like it
		case reg.isStanding(id):
			standing = append(standing, id)
		default:
			passing = append(passing, id)
		}
	}
	if len(passing) > max(reg.groupLimit()/crowdShare, 1) {
		passing = nil
	}
	if reg.lives.sleepers == nil {
		reg.lives.sleepers = sleepers{}
	}
	reg.lives.sleepers[topic] = append(standing, passing...)
	return reg.lives.sleepers[topic]
}

// wakeFor wakes the groups that have to copy a batch's delayed records, and calls woken after each.
// Those that find no room are tried again after the next round of ageing.
func (c *Coordinator) wakeFor(p Partition, batch protocol.Batch, woken func()) error {
	c.mu.Lock() // a group may be on its way to rest
	none := len(c.groups.sleepersOn(p.TopicID)) == 0
	if c.mu.Unlock(); none || !hasDelay(batch) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.groups.wakeTopic(p, woken)
}

// wakeTopic unpacks the groups that sleepersOn returns for a partition's topic, and calls woken after each.
func (reg *registry) wakeTopic(p Partition, woken func()) error {
	ids := reg.sleepersOn(p.TopicID)
	for _, id := range ids {
		l := reg.lives.byID[id]
		if !l.rests() {
			continue
		}
		err := reg.wake(id, life{createdAt: l.createdAt, usedAt: reg.env.now()})
		if errors.Is(err, kerr.GroupMaxSizeReached) || errors.Is(err, kerr.PolicyViolation) {
			reg.env.shell.Warn("a resting share group has no room to copy delayed records", "group", clip.Text(id), "err", err)
			break
		}
		if err != nil {
			return err
		}
		woken()
	}
	if _, known := reg.lives.sleepers[p.TopicID]; known { // or else one has just rested on this topic
		reg.lives.sleepers[p.TopicID] = nil
	}
	return nil
}

func hasDelay(batch protocol.Batch) (delayed bool) {
	err := batch.Summaries(protocol.HeaderFilter{}, func(g protocol.Summary) bool {
		delayed = g.DeliverAt != 0
		return !delayed
	})
	return delayed || err != nil
}
