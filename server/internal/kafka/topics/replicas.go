package topics

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

// electLeaders finds every partition already led by its preferred replica.
func (h *handler) electLeaders(
	_ context.Context, c *api.Client, req *kmsg.ElectLeadersRequest,
) *kmsg.ElectLeadersResponse {
	const preferred, unclean = 0, 1 // election types
	resp := kmsg.NewPtrElectLeadersResponse()
	refusal := c.Need(api.AlterCluster, api.TheCluster)
	if refusal == nil && req.ElectionType != preferred && req.ElectionType != unclean {
		refusal = protocol.Errorf(kerr.InvalidRequest, "Unknown election type %d", req.ElectionType)
	}
	resp.ErrorCode = protocol.ErrorCode(refusal)
	if refusal == nil && req.Topics == nil { // all, and then partitions that need no election are left out
		for _, topic := range h.catalog.Topics() {
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: topic.Name})
		}
	}
	for _, t := range req.Topics {
		topic, result := h.catalog.Topic(t.Topic), kmsg.ElectLeadersResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			err := protocol.Errorf(kerr.ElectionNotNeeded, "Leader election not needed for topic partition.")
			switch {
			case refusal != nil:
				err = refusal
			case topic == nil:
				err = protocol.Errorf(kerr.UnknownTopicOrPartition, "No such topic as %.249s", t.Topic)
			case topic.Partition(p) == nil:
				err = protocol.Errorf(kerr.UnknownTopicOrPartition, "No such partition as %s-%d", t.Topic, p)
			}
			result.Partitions = append(result.Partitions, kmsg.ElectLeadersResponseTopicPartition{
				Partition: p, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
			})
		}
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

// alterPartitionReassignments accepts the one assignment that is possible, which is already in place.
func (h *handler) alterPartitionReassignments(
	_ context.Context, c *api.Client, req *kmsg.AlterPartitionAssignmentsRequest,
) *kmsg.AlterPartitionAssignmentsResponse {
	resp := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	denial := c.Need(api.AlterCluster, api.TheCluster)
	switch {
	case denial != nil:
		resp.ErrorCode, resp.ErrorMessage = protocol.ErrorCode(denial), protocol.ErrorMessage(denial)
	case len(req.Topics) == 0:
		resp.ErrorMessage = new("")
	default:
		resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	}
	for _, t := range req.Topics {
		topic, result := h.catalog.Topic(t.Topic), kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			err := denial
			switch {
			case denial != nil:
			case topic == nil:
				err = protocol.Errorf(kerr.UnknownTopicOrPartition, "Unable to find a topic named %.249s.", t.Topic)
			case topic.Partition(p.Partition) == nil:
				err = protocol.Errorf(kerr.UnknownTopicOrPartition, "Unable to find partition %s:%d.",
					t.Topic, p.Partition)
			case p.Replicas == nil: // a cancellation
				err = kerr.NoReassignmentInProgress
			default:
				err = h.checkReplicas(p.Replicas)
			}
			result.Partitions = append(result.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: protocol.ErrorCode(err), ErrorMessage: api.Explanation(err),
			})
		}
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

// listPartitionReassignments has none to list, since no replica can move.
func (*handler) listPartitionReassignments(
	_ context.Context, c *api.Client, req *kmsg.ListPartitionReassignmentsRequest,
) *kmsg.ListPartitionReassignmentsResponse {
	err := c.Need(api.DescribeCluster, api.TheCluster)
	resp := &kmsg.ListPartitionReassignmentsResponse{
		ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
	}
	if err == nil {
		return resp
	}
	for _, t := range req.Topics { // Kafka repeats them in a refusal
		topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions,
				kmsg.ListPartitionReassignmentsResponseTopicPartition{Partition: p})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// checkReplicas admits the only placement that there is: this broker, once.
func (h *handler) checkReplicas(replicas []int32) error {
	invalid := func(format string, args ...any) error {
		return protocol.Errorf(kerr.InvalidReplicaAssignment,
			"The manual partition assignment includes "+format, args...)
	}
	if len(replicas) == 0 {
		return invalid("an empty replica list.")
	}
	for i, id := range slices.Sorted(slices.Values(replicas)) {
		if id != h.settings().NodeID {
			return invalid("broker %d, but no such broker is registered.", id)
		}
		if i > 0 {
			return invalid("the broker %d more than once.", id)
		}
	}
	return nil
}
