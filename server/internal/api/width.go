package api

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxAdminEntries limits the topics, partitions or resources that a request for
// metadata or administration names. Each takes a few bytes to name and up to
// hundreds to answer. It is above the most partitions that a broker can have.
const maxAdminEntries = 60_000

func checkWidth(request kmsg.Request) error {
	if n := entriesIn(request); n > maxAdminEntries {
		return fmt.Errorf("the request names %d topics, partitions or resources, and the limit is %d", n, maxAdminEntries)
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
		for _, t := range req.Topics {
			n += max(1, len(t.Partitions))
		}
	case *kmsg.DescribeProducersRequest:
		for _, t := range req.Topics {
			n += max(1, len(t.Partitions))
		}
	case *kmsg.DescribeQuorumRequest:
		for _, t := range req.Topics {
			n += max(1, len(t.Partitions))
		}
	case *kmsg.ElectLeadersRequest:
		for _, t := range req.Topics {
			n += max(1, len(t.Partitions))
		}
	case *kmsg.AlterPartitionAssignmentsRequest:
		for _, t := range req.Topics {
			n += max(1, len(t.Partitions))
		}
	case *kmsg.AlterReplicaLogDirsRequest:
		for _, dir := range req.Dirs {
			for _, t := range dir.Topics {
				n += len(t.Partitions)
			}
		}
	}
	return n
}
