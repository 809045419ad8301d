//go:build conformance

package differential

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// commit is a commit from outside the group.
func commit(group string, partitions ...partition) *kmsg.OffsetCommitRequest {
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = group
	byTopic(partitions, func(t topic, run []partition) {
		request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{
			Topic: t.name, TopicID: t.id,
			Partitions: each(run, func(p partition) kmsg.OffsetCommitRequestTopicPartition {
				return kmsg.OffsetCommitRequestTopicPartition{
					Partition: p.index, Offset: p.at, LeaderEpoch: -1, Timestamp: -1,
				}
			}),
		})
	})
	return request
}

// fetchOffsets asks for the partitions' offsets, or for all if there are none.
func fetchOffsets(group string, partitions ...partition) *kmsg.OffsetFetchRequest {
	request := &kmsg.OffsetFetchRequest{
		Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}},
	}
	byTopic(partitions, func(t topic, run []partition) {
		request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: t.name, Partitions: indexes(run)})
		request.Groups[0].Topics = append(request.Groups[0].Topics,
			kmsg.OffsetFetchRequestGroupTopic{Topic: t.name, TopicID: t.id, Partitions: indexes(run)})
	})
	return request
}

func deleteOffsets(group string, partitions ...partition) *kmsg.OffsetDeleteRequest {
	request := &kmsg.OffsetDeleteRequest{Group: group}
	byTopic(partitions, func(t topic, run []partition) {
		request.Topics = append(request.Topics, kmsg.OffsetDeleteRequestTopic{
			Topic: t.name,
			Partitions: each(run, func(p partition) kmsg.OffsetDeleteRequestTopicPartition {
				return kmsg.OffsetDeleteRequestTopicPartition{Partition: p.index}
			}),
		})
	})
	return request
}

func TestCommittedOffsetsComeBack(t *testing.T) {
	compare(t, apis(kmsg.OffsetCommit, kmsg.OffsetFetch), func(c *client) {
		t, missing, g := c.topic("t", 4), c.missingTopic(), c.name("g")
		c.ask("unknown group", fetchOffsets(g, t.p(0)))
		c.ask("unknown group, all", fetchOffsets(g))
		c.ask("commit", with(commit(g, t.at(0, 7), t.at(1, -1), t.at(2, 9), t.at(4, 1), missing.at(0, 1)),
			func(r *kmsg.OffsetCommitRequest) {
				r.Topics[0].Partitions[0].Metadata, r.Topics[0].Partitions[0].LeaderEpoch = new("note"), 5
			}))
		c.ask("a partition twice", commit(g, t.at(2, 3), t.at(2, 2)))
		c.ask("named", fetchOffsets(g, t.p(0), t.p(1), t.p(2), t.p(3), t.p(4), missing.p(0)))
		c.ask("null means all", with(fetchOffsets(g), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true }))
		c.ask("empty means none", with(fetchOffsets(g), func(r *kmsg.OffsetFetchRequest) {
			r.Topics, r.Groups[0].Topics = []kmsg.OffsetFetchRequestTopic{}, []kmsg.OffsetFetchRequestGroupTopic{}
		}))
		c.ask("several groups", with(fetchOffsets(g, t.p(0)), func(r *kmsg.OffsetFetchRequest) {
			r.Groups = append(r.Groups, fetchOffsets(c.name("other"), t.p(0)).Groups...)
		}))
		c.ask("nothing", commit(c.name("idle")))
		c.ask("only unknown partitions", commit(c.name("lost"), missing.p(0)))
		c.ask("groups", describeGroups(g, c.name("idle"), c.name("lost")))
	})
}

func TestOffsetMetadataIsLimited(t *testing.T) {
	compare(t, apis(kmsg.OffsetCommit), func(c *client) {
		t, g := c.topic("t", 3), c.name("g")
		c.ask("commit", with(commit(g, t.at(0, 1), t.at(1, 1), t.at(2, 1)), func(r *kmsg.OffsetCommitRequest) {
			for i, text := range []string{
				strings.Repeat("x", 4096), strings.Repeat("x", 4097), strings.Repeat("é", 4096),
			} {
				r.Topics[0].Partitions[i].Metadata = &text
			}
		}))
		c.ask("stored", fetchOffsets(g))
	})
}

func TestCommitNeedsTheRightMemberAndGeneration(t *testing.T) {
	compare(t, apis(kmsg.OffsetCommit), func(c *client) {
		p, m := c.topic("t", 1).at(0, 1), c.member("g", "m")
		c.ask("generation in a missing group", member{group: m.group, id: "nobody", generation: 1}.commit(p))
		m.enter()
		c.ask("while completing a rebalance", m.commit(p))
		c.ask("sync", m.sync(m))
		c.ask("stable", m.commit(p))
		c.ask("from outside", commit(m.group, p))
		c.ask("old generation", with(m.commit(p), func(r *kmsg.OffsetCommitRequest) { r.Generation-- }))
		c.ask("no generation", with(m.commit(p), func(r *kmsg.OffsetCommitRequest) { r.Generation = -1 }))
		c.ask("unknown member", with(m.commit(p), func(r *kmsg.OffsetCommitRequest) { r.MemberID = "nobody" }))
		c.ask("unknown instance", with(m.commit(p), func(r *kmsg.OffsetCommitRequest) { r.InstanceID = new("nobody") }))
		c.ask("leave", m.leave())
		c.ask("after leaving", m.commit(p))
		c.ask("from outside, to the empty group", commit(m.group, p))
	})
}

func TestOffsetDeleteSparesSubscribedTopics(t *testing.T) {
	compare(t, apis(kmsg.OffsetDelete), func(c *client) {
		read, other, m := c.topic("read", 2), c.topic("other", 2), c.member("g", "m")
		c.ask("missing group", deleteOffsets(m.group, read.p(0)))
		c.ask("empty name", deleteOffsets("", read.p(0)))
		c.ask("commit", commit(m.group, read.p(0), read.p(1), other.p(0), other.p(1)))
		c.ask("empty group", deleteOffsets(m.group, read.p(1), read.p(2), c.missingTopic().p(0)))

		m.protocolType, m.metadata =
			"consumer", (&kmsg.ConsumerMemberMetadata{Topics: []string{read.name}}).AppendTo(nil)
		m.enterQuietly()
		c.ask("active consumers", deleteOffsets(m.group, read.p(0), other.p(0)))
		c.ask("left", fetchOffsets(m.group))

		worker := c.member("workers", "w")
		worker.enterQuietly()
		c.ask("active group of another kind", deleteOffsets(worker.group, read.p(0)))
	})
}
