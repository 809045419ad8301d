package share

import (
	"bytes"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/base/clip"
	"skerry/protocol"
)

// A packed group indexes no delayed records, and retention could remove one before it is due. So a delayed record
// unpacks the groups that consume its topic.

// A record unpacks the short-lived groups on its topic only if they are at most 1/maxUnpackedShare of the limit on
// groups. A larger number has been left behind by a program, and with a delayed record each they could never be
// packed or expire again.
const maxUnpackedShare = 8

// packedByTopic caches which groups a delayed record on a topic would unpack. It needs the coordinator's lock.
type packedByTopic map[[16]byte][]string

// packedOn returns the groups that a delayed record on a topic must unpack, the long-lived ones first.
func (reg *registry) packedOn(topic [16]byte) []string {
	if reg.infos.packedGroups == 0 {
		return nil
	}
	if ids, known := reg.infos.packedByTopic[topic]; known {
		return ids
	}
	var longLived, shortLived []string
	for id, l := range reg.infos.byID {
		switch {
		case !bytes.Contains(l.packed, topic[:]): // a topic's id is random, so nothing else looks like it
		case reg.isLongLived(id):
			longLived = append(longLived, id)
		default:
			shortLived = append(shortLived, id)
		}
	}
	if len(shortLived) > max(reg.groupLimit()/maxUnpackedShare, 1) {
		shortLived = nil
	}
	if reg.infos.packedByTopic == nil {
		reg.infos.packedByTopic = packedByTopic{}
	}
	reg.infos.packedByTopic[topic] = append(longLived, shortLived...)
	return reg.infos.packedByTopic[topic]
}

// unpackFor unpacks the groups that have to index a batch's delayed records, and calls unpacked after each. A group
// for which there is no room is tried again after the next check for expiry.
func (c *Coordinator) unpackFor(p Partition, batch protocol.Batch, unpacked func()) error {
	c.mu.Lock() // This waits for a group that is being packed.
	none := len(c.groups.packedOn(p.TopicID)) == 0
	c.mu.Unlock()
	if none || !hasDelay(batch) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.groups.unpackTopic(p, unpacked)
}

// unpackTopic unpacks the groups that packedOn returns for a partition's topic, and calls unpacked after each.
func (reg *registry) unpackTopic(p Partition, unpacked func()) error {
	ids := reg.packedOn(p.TopicID)
	for _, id := range ids {
		l := reg.infos.byID[id]
		if !l.isPacked() {
			continue
		}
		err := reg.activate(id, groupInfo{createdAt: l.createdAt, usedAt: reg.env.now()})
		if errors.Is(err, kerr.GroupMaxSizeReached) || errors.Is(err, kerr.PolicyViolation) {
			reg.env.shell.Warn("a packed share group has no room to copy delayed records", "group",
				clip.Text(id), "err", err)
			break
		}
		if err != nil {
			return err
		}
		unpacked()
	}
	if _, known := reg.infos.packedByTopic[p.TopicID]; known { // If not, a group on this topic has just been packed.
		reg.infos.packedByTopic[p.TopicID] = nil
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
