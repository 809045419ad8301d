package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog"
	"skerry/protocol"
	"skerry/storage"
)

var clusterRoutes = []route{
	serve(0, 2, (*Broker).describeCluster, noRight),
	serve(0, 2, (*Broker).describeQuorum, describeCluster),
	serve(0, 2, (*Broker).electLeaders, alterCluster),
	serve(0, 1, (*Broker).alterPartitionReassignments, alterCluster),
	serve(0, 0, (*Broker).listPartitionReassignments, describeCluster),
	serve(0, 5, (*Broker).describeLogDirs, describeCluster),
	serve(0, 2, (*Broker).alterReplicaLogDirs, alterCluster),
	serve(0, 0, (*Broker).describeProducers, readTopic),
}

func (b *Broker) describeCluster(_ context.Context, c *Client, req *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	const brokers, controllers = 1, 2 // endpoint types
	resp := kmsg.NewPtrDescribeClusterResponse()
	if req.Version > 0 && req.EndpointType != brokers {
		err := protocol.Errorf(kerr.UnsupportedEndpointType, "Unsupported endpoint type %d", req.EndpointType)
		if req.EndpointType == controllers {
			err = protocol.Errorf(kerr.MismatchedEndpointType, "The request was sent to an endpoint of type BROKER, but we wanted an endpoint of type CONTROLLER")
		}
		resp.ErrorCode, resp.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		return resp
	}
	resp.ClusterID, resp.ControllerID = b.Store.ClusterID(), b.settings().NodeID
	resp.Brokers = []kmsg.DescribeClusterResponseBroker{{NodeID: b.settings().NodeID, Host: c.BrokerHost, Port: c.BrokerPort, Rack: b.settings().Rack}}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = c.clusterOperations()
	}
	return resp
}

// describeQuorum shows the catalog's log as the metadata log of a quorum of one.
func (b *Broker) describeQuorum(_ context.Context, c *Client, req *kmsg.DescribeQuorumRequest) *kmsg.DescribeQuorumResponse {
	resp := kmsg.NewPtrDescribeQuorumResponse()
	if err := c.need(describeCluster, theCluster); err != nil {
		resp.ErrorCode, resp.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		return resp
	}
	resp.ErrorMessage = new("")
	if t := req.Topics; len(t) != 1 || t[0].Topic != catalog.MetadataTopic || len(t[0].Partitions) != 1 || t[0].Partitions[0].Partition != 0 {
		for _, t := range req.Topics {
			topic := kmsg.DescribeQuorumResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.DescribeQuorumResponseTopicPartition{
					Partition: p.Partition, ErrorCode: kerr.UnknownTopicOrPartition.Code, ErrorMessage: &kerr.UnknownTopicOrPartition.Description,
				})
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return resp
	}

	node, bounds, now := b.settings().NodeID, b.Store.Log(storage.CatalogLog).Bounds(), time.Now().UnixMilli()
	resp.Topics = []kmsg.DescribeQuorumResponseTopic{{
		Topic: catalog.MetadataTopic,
		Partitions: []kmsg.DescribeQuorumResponseTopicPartition{{
			ErrorMessage: new(""), LeaderID: node, LeaderEpoch: bounds.Epoch, HighWatermark: bounds.End,
			CurrentVoters: []kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
				{ReplicaID: node, LogEndOffset: bounds.End, LastFetchTimestamp: now, LastCaughtUpTimestamp: now},
			},
		}},
	}}
	resp.Nodes = []kmsg.DescribeQuorumResponseNode{{
		NodeID:    node,
		Listeners: []kmsg.DescribeQuorumResponseNodeListener{{Name: "PLAINTEXT", Host: c.BrokerHost, Port: uint16(c.BrokerPort)}},
	}}
	return resp
}

// electLeaders finds every partition already led by its preferred replica.
func (b *Broker) electLeaders(_ context.Context, c *Client, req *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	const preferred, unclean = 0, 1 // election types
	resp := kmsg.NewPtrElectLeadersResponse()
	refusal := c.need(alterCluster, theCluster)
	if refusal == nil && req.ElectionType != preferred && req.ElectionType != unclean {
		refusal = protocol.Errorf(kerr.InvalidRequest, "Unknown election type %d", req.ElectionType)
	}
	resp.ErrorCode = protocol.ErrorCode(refusal)
	if refusal == nil && req.Topics == nil { // all, and then partitions that need no election are left out
		for _, topic := range b.Catalog.Topics() {
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: topic.Name})
		}
	}
	for _, t := range req.Topics {
		topic, result := b.Catalog.Topic(t.Topic), kmsg.ElectLeadersResponseTopic{Topic: t.Topic}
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
func (b *Broker) alterPartitionReassignments(_ context.Context, c *Client, req *kmsg.AlterPartitionAssignmentsRequest) *kmsg.AlterPartitionAssignmentsResponse {
	resp := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	denial := c.need(alterCluster, theCluster)
	switch {
	case denial != nil:
		resp.ErrorCode, resp.ErrorMessage = protocol.ErrorCode(denial), protocol.ErrorMessage(denial)
	case len(req.Topics) == 0:
		resp.ErrorMessage = new("")
	default:
		resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	}
	for _, t := range req.Topics {
		topic, result := b.Catalog.Topic(t.Topic), kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			err := denial
			switch {
			case denial != nil:
			case topic == nil:
				err = protocol.Errorf(kerr.UnknownTopicOrPartition, "Unable to find a topic named %.249s.", t.Topic)
			case topic.Partition(p.Partition) == nil:
				err = protocol.Errorf(kerr.UnknownTopicOrPartition, "Unable to find partition %s:%d.", t.Topic, p.Partition)
			case p.Replicas == nil: // a cancellation
				err = kerr.NoReassignmentInProgress
			default:
				err = b.checkReplicas(p.Replicas)
			}
			result.Partitions = append(result.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: protocol.ErrorCode(err), ErrorMessage: explanation(err),
			})
		}
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

// listPartitionReassignments has none to list, since no replica can move.
func (*Broker) listPartitionReassignments(_ context.Context, c *Client, req *kmsg.ListPartitionReassignmentsRequest) *kmsg.ListPartitionReassignmentsResponse {
	err := c.need(describeCluster, theCluster)
	resp := &kmsg.ListPartitionReassignmentsResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	if err == nil {
		return resp
	}
	for _, t := range req.Topics { // Kafka repeats them in a refusal
		topic := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{Partition: p})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
