package cluster

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog/topicname"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
	"skerry/storage"
)

func (h *handler) describeLogDirs(
	_ context.Context, c *api.Client, req *kmsg.DescribeLogDirsRequest,
) *kmsg.DescribeLogDirsResponse {
	if err := c.Need(api.DescribeCluster, api.TheCluster); err != nil {
		return &kmsg.DescribeLogDirsResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = h.logDir
	if total, free, err := h.store.Space(); err == nil {
		dir.TotalBytes, dir.UsableBytes = total, free
	} else {
		dir.ErrorCode = kerr.KafkaStorageError.Code
	}

	asked := map[*storage.Log]bool{}
	for _, t := range req.Topics {
		topic := h.catalog.Topic(t.Topic)
		for _, p := range t.Partitions {
			asked[topic.Partition(p)] = true
		}
	}
	for _, topic := range h.catalog.Topics() {
		result := kmsg.DescribeLogDirsResponseDirTopic{Topic: topic.Name}
		for i, log := range topic.Partitions {
			if req.Topics == nil || asked[log] {
				result.Partitions = append(result.Partitions,
					kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: int32(i), Size: log.Tiers().LocalBytes})
			}
		}
		if result.Partitions != nil {
			dir.Topics = append(dir.Topics, result)
		}
	}
	resp := kmsg.NewPtrDescribeLogDirsResponse()
	resp.Dirs = []kmsg.DescribeLogDirsResponseDir{dir}
	return resp
}

// alterReplicaLogDirs accepts a move to the one directory, where every partition already is.
func (h *handler) alterReplicaLogDirs(
	_ context.Context, c *api.Client, req *kmsg.AlterReplicaLogDirsRequest,
) *kmsg.AlterReplicaLogDirsResponse {
	var moves api.PartitionAnswers[kmsg.AlterReplicaLogDirsResponseTopicPartition]
	ours, denial := h.logDir, c.Need(api.AlterCluster, api.TheCluster)
	for _, dir := range req.Dirs {
		for _, t := range dir.Topics {
			for _, p := range t.Partitions {
				result := moves.At(t.Topic, p)
				*result = kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: p}
				switch {
				case denial != nil:
					result.ErrorCode = protocol.ErrorCode(denial)
				case dir.Dir != ours:
					result.ErrorCode = kerr.LogDirNotFound.Code
				case h.catalog.Topic(t.Topic).Partition(p) == nil:
					result.ErrorCode = kerr.UnknownTopicOrPartition.Code
				}
			}
		}
	}
	resp := kmsg.NewPtrAlterReplicaLogDirsResponse()
	for _, t := range moves.Topics {
		resp.Topics = append(resp.Topics,
			kmsg.AlterReplicaLogDirsResponseTopic{Topic: t.Name, Partitions: t.Partitions})
	}
	return resp
}

func (h *handler) describeProducers(
	_ context.Context, c *api.Client, req *kmsg.DescribeProducersRequest,
) *kmsg.DescribeProducersResponse {
	resp := kmsg.NewPtrDescribeProducersResponse()
	described := map[*storage.Log]bool{} // each only once, or repeats could make the answer any size
	for _, t := range req.Topics {
		result := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		topic, missing := c.TopicFor(api.ReadTopic, t.Topic)
		var noTopic *string
		if topic == nil {
			missing = cmp.Or(topicname.Check(t.Topic), missing)
			noTopic = protocol.ErrorMessage(missing)
		}
		for _, p := range t.Partitions {
			partition := kmsg.DescribeProducersResponseTopicPartition{Partition: p}
			switch log := topic.Partition(p); {
			case log == nil:
				partition.ErrorCode, partition.ErrorMessage = protocol.ErrorCode(missing), noTopic
			case described[log]:
				continue
			default:
				described[log] = true
				partition.ActiveProducers = activeProducers(log)
			}
			result.Partitions = append(result.Partitions, partition)
		}
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

func activeProducers(log *storage.Log) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer) {
	for _, p := range log.Producers() {
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence,
			LastTimestamp:    p.LastTimestamp,
			CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: p.TransactionStart,
		})
	}
	return active
}
