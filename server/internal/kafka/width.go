package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

// maxAdminEntries limits the topics, partitions or resources that a request for
// metadata or administration names. Each takes a few bytes to name and up to
// hundreds to answer. It is above the most partitions that a broker has, and grows with that.
const maxAdminEntries = 60_000

func (b *Broker) checkWidth(request kmsg.Request) error {
	n, limit := entriesIn(request), b.scaled(maxAdminEntries)
	if n > limit {
		return protocol.OverLimit("the request names %d topics, partitions or resources, and the limit is %d", n, limit)
	}
	return nil
}

func entriesIn(request kmsg.Request) (n int) {
	switch req := request.(type) {
	case *kmsg.MetadataRequest:
		return len(req.Topics)
	case *kmsg.CreateTopicsRequest:
		return len(req.Topics)
	case *kmsg.DeleteTopicsRequest:
		return len(req.Topics) + len(req.TopicNames)
	case *kmsg.CreatePartitionsRequest:
		return len(req.Topics)
	case *kmsg.DescribeTopicPartitionsRequest:
		return len(req.Topics)
	case *kmsg.DescribeConfigsRequest:
		return len(req.Resources)
	case *kmsg.AlterConfigsRequest:
		return len(req.Resources)
	case *kmsg.IncrementalAlterConfigsRequest:
		return len(req.Resources)
	case *kmsg.DeleteRecordsRequest:
		return sumOver(req.Topics, func(t kmsg.DeleteRecordsRequestTopic) int { return len(t.Partitions) })
	case *kmsg.DescribeProducersRequest:
		return sumOver(req.Topics, func(t kmsg.DescribeProducersRequestTopic) int { return len(t.Partitions) })
	case *kmsg.DescribeQuorumRequest:
		return sumOver(req.Topics, func(t kmsg.DescribeQuorumRequestTopic) int { return len(t.Partitions) })
	case *kmsg.ElectLeadersRequest:
		return sumOver(req.Topics, func(t kmsg.ElectLeadersRequestTopic) int { return len(t.Partitions) })
	case *kmsg.AlterPartitionAssignmentsRequest:
		return sumOver(req.Topics, func(t kmsg.AlterPartitionAssignmentsRequestTopic) int { return len(t.Partitions) })
	case *kmsg.ListPartitionReassignmentsRequest:
		return sumOver(req.Topics, func(t kmsg.ListPartitionReassignmentsRequestTopic) int { return len(t.Partitions) })
	case *kmsg.CreateACLsRequest:
		return len(req.Creations)
	case *kmsg.DeleteACLsRequest:
		return len(req.Filters)
	case *kmsg.AlterClientQuotasRequest:
		return len(req.Entries)
	case *kmsg.AlterReplicaLogDirsRequest:
		for _, dir := range req.Dirs {
			n += sumOver(dir.Topics, func(t kmsg.AlterReplicaLogDirsRequestDirTopic) int { return len(t.Partitions) })
		}
	default:
		return entriesInTransactionRequest(request) + entriesInShareRequest(request)
	}
	return n
}

// sumOver counts a topic without partitions as one entry.
func sumOver[T any](topics []T, partitions func(T) int) (n int) {
	for _, topic := range topics {
		n += max(1, partitions(topic))
	}
	return n
}
