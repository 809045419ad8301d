package cluster

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/catalog/topicname"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
	"skerry/storage"
)

func (h *handler) describeCluster(
	_ context.Context, c *api.Client, req *kmsg.DescribeClusterRequest,
) *kmsg.DescribeClusterResponse {
	const brokers, controllers = 1, 2 // endpoint types
	resp := kmsg.NewPtrDescribeClusterResponse()
	if req.Version > 0 && req.EndpointType != brokers {
		err := protocol.Errorf(kerr.UnsupportedEndpointType, "Unsupported endpoint type %d", req.EndpointType)
		if req.EndpointType == controllers {
			err = protocol.Errorf(kerr.MismatchedEndpointType,
				"The request was sent to an endpoint of type BROKER, but we wanted an endpoint of type CONTROLLER")
		}
		resp.ErrorCode, resp.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		return resp
	}
	resp.ClusterID, resp.ControllerID = h.store.ClusterID(), h.settings().NodeID
	resp.Brokers = []kmsg.DescribeClusterResponseBroker{
		{NodeID: h.settings().NodeID, Host: c.BrokerHost, Port: c.BrokerPort, Rack: h.settings().Rack},
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = c.ClusterOperations()
	}
	return resp
}

// describeQuorum shows the catalog's log as the metadata log of a quorum of one.
func (h *handler) describeQuorum(
	_ context.Context, c *api.Client, req *kmsg.DescribeQuorumRequest,
) *kmsg.DescribeQuorumResponse {
	resp := kmsg.NewPtrDescribeQuorumResponse()
	if err := c.Need(api.DescribeCluster, api.TheCluster); err != nil {
		resp.ErrorCode, resp.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		return resp
	}
	resp.ErrorMessage = new("")
	t := req.Topics
	if len(t) != 1 || t[0].Topic != topicname.Metadata || len(t[0].Partitions) != 1 ||
		t[0].Partitions[0].Partition != 0 {
		for _, t := range req.Topics {
			topic := kmsg.DescribeQuorumResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.DescribeQuorumResponseTopicPartition{
					Partition: p.Partition, ErrorCode: kerr.UnknownTopicOrPartition.Code,
					ErrorMessage: &kerr.UnknownTopicOrPartition.Description,
				})
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return resp
	}

	node, bounds, now := h.settings().NodeID, h.store.Log(storage.CatalogLog).Bounds(), time.Now().UnixMilli()
	resp.Topics = []kmsg.DescribeQuorumResponseTopic{{
		Topic: topicname.Metadata,
		Partitions: []kmsg.DescribeQuorumResponseTopicPartition{{
			ErrorMessage: new(""), LeaderID: node, LeaderEpoch: bounds.Epoch, HighWatermark: bounds.End,
			CurrentVoters: []kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
				{ReplicaID: node, LogEndOffset: bounds.End, LastFetchTimestamp: now, LastCaughtUpTimestamp: now},
			},
		}},
	}}
	resp.Nodes = []kmsg.DescribeQuorumResponseNode{{
		NodeID: node,
		Listeners: []kmsg.DescribeQuorumResponseNodeListener{
			{Name: "PLAINTEXT", Host: c.BrokerHost, Port: uint16(c.BrokerPort)},
		},
	}}
	return resp
}
