//go:build conformance

package differential

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestDescribeLogDirs(t *testing.T) {
	compare(t, apis(kmsg.DescribeLogDirs), func(c *client) {
		t := c.topic("t", 3)
		c.fill(t.p(1), values("a", "b"), values("c"))
		c.ask("all", new(kmsg.DescribeLogDirsRequest))
		c.ask("none", &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}})
		c.ask("some", &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{
			{Topic: t.name, Partitions: []int32{1, 2, 2, 3}}, {Topic: c.name("missing"), Partitions: []int32{0}},
		}})
	})
}

func TestAlterReplicaLogDirs(t *testing.T) {
	compare(t, apis(kmsg.AlterReplicaLogDirs), func(c *client) {
		t := c.topic("t", 1)
		for _, dir := range []string{c.broker.dataDir, c.broker.dataDir + "/other", "relative"} {
			c.ask("to "+c.normalText(dir), &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
				Dir: dir,
				Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{
					{Topic: t.name, Partitions: []int32{0, 1}}, {Topic: c.name("missing"), Partitions: []int32{0}},
				},
			}}})
		}
	})
}

func TestElectLeaders(t *testing.T) {
	compare(t, apis(kmsg.ElectLeaders), func(c *client) {
		t := c.topic("t", 1)
		for kind := range int8(3) {
			request := &kmsg.ElectLeadersRequest{ElectionType: kind, TimeoutMillis: timeoutMillis}
			c.ask(fmt.Sprint("all, of kind ", kind), request)
			request.Topics = []kmsg.ElectLeadersRequestTopic{
				{Topic: t.name, Partitions: []int32{0, 1}}, {Topic: c.name("missing"), Partitions: []int32{0}},
			}
			c.ask(fmt.Sprint("some, of kind ", kind), request)
		}
	})
}

func TestPartitionReassignments(t *testing.T) {
	compare(t, apis(kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments), func(c *client) {
		t := c.topic("t", 1)
		for _, replicas := range [][]int32{nil, {}, {1}, {2}, {1, 1}, {1, 2}, {-1}} {
			partitions := []kmsg.AlterPartitionAssignmentsRequestTopicPartition{
				{Partition: 0, Replicas: replicas}, {Partition: 1, Replicas: replicas},
			}
			for _, mayChange := range []bool{true, false} {
				c.ask(fmt.Sprintf("to %#v, may change the factor: %v", replicas, mayChange),
					&kmsg.AlterPartitionAssignmentsRequest{
						TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: mayChange,
						Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
							{Topic: t.name, Partitions: partitions},
							{Topic: c.name("missing"), Partitions: partitions[:1]},
						},
					})
			}
		}
		c.ask("all", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis})
		c.ask("some", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis,
			Topics: []kmsg.ListPartitionReassignmentsRequestTopic{
				{Topic: t.name, Partitions: []int32{0, 1}}, {Topic: c.name("missing"), Partitions: []int32{0}},
			}})
	})
}

func TestDescribeQuorum(t *testing.T) {
	compare(t, apis(kmsg.DescribeQuorum), func(c *client) {
		describe := func(name, topic string, partitions ...int32) {
			c.ask(name, &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{
				Topic: topic,
				Partitions: each(partitions, func(index int32) kmsg.DescribeQuorumRequestTopicPartition {
					return kmsg.DescribeQuorumRequestTopicPartition{Partition: index}
				}),
			}}})
		}
		describe("the metadata log", "__cluster_metadata", 0)
		describe("another partition", "__cluster_metadata", 1)
		describe("two partitions", "__cluster_metadata", 0, 1)
		describe("another topic", "other", 0)
		c.ask("nothing", new(kmsg.DescribeQuorumRequest))
	})
}
