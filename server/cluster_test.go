package server_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestDescribeCluster(t *testing.T) {
	o := newOperator(t, "node.id = 7")
	id := *request[*kmsg.MetadataResponse](o, 13, metadataOf()).ClusterID
	o.restart()
	for version := range int16(3) {
		resp := request[*kmsg.DescribeClusterResponse](o, version,
			&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true})
		if resp.ClusterID != id || resp.ControllerID != 7 || resp.Brokers[0].NodeID != 7 ||
			resp.ClusterAuthorizedOperations != 8096 {
			t.Errorf("v%d: %+v", version, resp)
		}
	}
	for endpoint, want := range map[int8]*kerr.Error{2: kerr.MismatchedEndpointType, 0: kerr.UnsupportedEndpointType} {
		o.expect(endpoint, request[*kmsg.DescribeClusterResponse](o, 2,
			&kmsg.DescribeClusterRequest{EndpointType: endpoint}).ErrorCode, want)
	}
}

func TestDescribeQuorum(t *testing.T) {
	o := newOperator(t, "node.id = 7")
	quorum := func(topic string) kmsg.DescribeQuorumResponseTopicPartition {
		return request[*kmsg.DescribeQuorumResponse](o, 2,
			&kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
				{Topic: topic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
			}}).Topics[0].Partitions[0]
	}
	before := quorum("__cluster_metadata")
	o.create(topicSpec("a", 1))
	after := quorum("__cluster_metadata")
	if after.LeaderID != 7 || len(after.CurrentVoters) != 1 || after.HighWatermark <= before.HighWatermark {
		t.Errorf("before %+v, after %+v", before, after)
	}
	o.expect("a topic", quorum("a").ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestLeadersAndReplicasStayWhereTheyAre(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("a", 3))
	elections := request[*kmsg.ElectLeadersResponse](o, 2, &kmsg.ElectLeadersRequest{
		Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "a", Partitions: []int32{0, 3}}},
	}).Topics[0].Partitions
	o.expect("an election", elections[0].ErrorCode, kerr.ElectionNotNeeded)
	o.expect("an election in a missing partition", elections[1].ErrorCode, kerr.UnknownTopicOrPartition)

	moves := request[*kmsg.AlterPartitionAssignmentsResponse](o, 1, &kmsg.AlterPartitionAssignmentsRequest{
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: "a",
			Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{
				{Partition: 0, Replicas: []int32{1}}, {Partition: 1, Replicas: []int32{2}}, {Partition: 2},
				{Partition: 3},
			}}},
	}).Topics[0].Partitions
	for i, want := range []*kerr.Error{
		nil, kerr.InvalidReplicaAssignment, kerr.NoReassignmentInProgress, kerr.UnknownTopicOrPartition,
	} {
		o.expect(moves[i], moves[i].ErrorCode, want)
	}
	o.expectEqual("reassignments", len(request[*kmsg.ListPartitionReassignmentsResponse](o, 0,
		&kmsg.ListPartitionReassignmentsRequest{}).Topics), 0)
}

func TestLogDirs(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("a", 2), topicSpec("b", 1))
	o.produce("a", 1)
	dir := request[*kmsg.DescribeLogDirsResponse](o, 5, &kmsg.DescribeLogDirsRequest{}).Dirs[0]
	if dir.Dir != o.options.DataDir || dir.UsableBytes <= 0 || dir.TotalBytes < dir.UsableBytes ||
		len(dir.Topics) != 2 {
		t.Errorf("got %+v", dir)
	}
	some := &kmsg.DescribeLogDirsRequest{
		Topics: []kmsg.DescribeLogDirsRequestTopic{
			{Topic: "a", Partitions: []int32{0, 9}}, {Topic: "missing", Partitions: []int32{0}},
		},
	}
	const batchBytes = 68 // the header and an empty record
	o.expectEqual("one partition", request[*kmsg.DescribeLogDirsResponse](o, 0, some).Dirs[0].Topics,
		[]kmsg.DescribeLogDirsResponseDirTopic{
			{Topic: "a", Partitions: []kmsg.DescribeLogDirsResponseDirTopicPartition{{Size: batchBytes}}},
		})

	moves := request[*kmsg.AlterReplicaLogDirsResponse](o, 2,
		&kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
			{Dir: dir.Dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: "a", Partitions: []int32{0, 9}}}},
			{Dir: "elsewhere", Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: "a", Partitions: []int32{1}}}},
		}}).Topics[0].Partitions
	for i, want := range []*kerr.Error{nil, kerr.UnknownTopicOrPartition, kerr.LogDirNotFound} {
		o.expect(moves[i], moves[i].ErrorCode, want)
	}
}

func TestDescribeProducers(t *testing.T) {
	o := newOperator(t, "")
	o.create(topicSpec("a", 1))
	client, err := kgo.NewClient(kgo.SeedBrokers(o.broker.Addr()), kgo.DefaultProduceTopic("a"))
	o.must(err)
	defer client.Close()
	last := kgo.StringRecord("second")
	o.must(client.ProduceSync(t.Context(), kgo.StringRecord("first"), last).FirstErr())

	partitions := request[*kmsg.DescribeProducersResponse](o, 0, &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "a", Partitions: []int32{0, 0, 1}}},
	}).Topics[0].Partitions
	o.expectEqual("partitions", partitions, []kmsg.DescribeProducersResponseTopicPartition{
		{ActiveProducers: []kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			{
				ProducerID: last.ProducerID, LastSequence: 1, LastTimestamp: last.Timestamp.UnixMilli(),
				CoordinatorEpoch: -1, CurrentTxnStartOffset: -1,
			},
		}},
		{Partition: 1, ErrorCode: kerr.UnknownTopicOrPartition.Code},
	})
}
