package unsupported

import (
	"cmp"
	"context"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker"
	"skerry/protocol"
	"skerry/server/internal/kafka/api"
)

var (
	errFixedQuorum = protocol.Errorf(kerr.UnsupportedVersion, "Skerry is a single node, and its voters cannot change.")
	errNoStreams   = protocol.Errorf(kerr.UnsupportedVersion,
		"Skerry has no streams groups. Set group.protocol=classic.")
)

// tokenRefusal returns Kafka's code, and the time that it gives with it.
func tokenRefusal(c *api.Client) (code int16, time int64) {
	if c.Principal == broker.Anonymous {
		return kerr.DelegationTokenRequestNotAllowed.Code, -1
	}
	return kerr.DelegationTokenAuthDisabled.Code, 0
}

func (*handler) createToken(_ context.Context, c *api.Client, _ *kmsg.CreateDelegationTokenRequest) kmsg.Response {
	code, time := tokenRefusal(c)
	kind, name, _ := strings.Cut(c.Principal, ":")
	return &kmsg.CreateDelegationTokenResponse{
		ErrorCode: code, IssueTimestamp: time, ExpiryTimestamp: time, MaxTimestamp: time,
		PrincipalType: kind, PrincipalName: name, TokenRequesterPrincipalType: kind, TokenRequesterPrincipalName: name,
	}
}

func (*handler) renewToken(_ context.Context, c *api.Client, _ *kmsg.RenewDelegationTokenRequest) kmsg.Response {
	code, time := tokenRefusal(c)
	return &kmsg.RenewDelegationTokenResponse{ErrorCode: code, ExpiryTimestamp: time}
}

func (*handler) expireToken(_ context.Context, c *api.Client, _ *kmsg.ExpireDelegationTokenRequest) kmsg.Response {
	code, time := tokenRefusal(c)
	return &kmsg.ExpireDelegationTokenResponse{ErrorCode: code, ExpiryTimestamp: time}
}

func (*handler) describeTokens(_ context.Context, c *api.Client, _ *kmsg.DescribeDelegationTokenRequest) kmsg.Response {
	code, _ := tokenRefusal(c)
	return &kmsg.DescribeDelegationTokenResponse{ErrorCode: code}
}

// whyRegistered returns why a node cannot be unregistered.
func (h *handler) whyRegistered(c *api.Client, node int32, unknown *kerr.Error) error {
	refusal := protocol.Errorf(unknown, "There is no node %d.", node)
	if node == h.settings().NodeID {
		refusal = protocol.Errorf(kerr.InvalidRequest, "Node %d is the only one, and cannot be unregistered.", node)
	}
	return cmp.Or(c.Need(api.AlterCluster, api.TheCluster), refusal)
}

func (h *handler) unregisterBroker(_ context.Context, c *api.Client, req *kmsg.UnregisterBrokerRequest) kmsg.Response {
	err := h.whyRegistered(c, req.BrokerID, kerr.BrokerIDNotRegistered)
	return &kmsg.UnregisterBrokerResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
}

func (h *handler) unregisterController(
	_ context.Context, c *api.Client, req *kmsg.UnregisterControllerRequest,
) kmsg.Response {
	err := h.whyRegistered(c, req.ControllerID, kerr.ControllerIDNotRegistered)
	return &kmsg.UnregisterControllerResponse{
		ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
	}
}

func (*handler) addVoter(_ context.Context, c *api.Client, _ *kmsg.AddRaftVoterRequest) kmsg.Response {
	err := cmp.Or(c.Need(api.AlterCluster, api.TheCluster), errFixedQuorum)
	return &kmsg.AddRaftVoterResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
}

func (*handler) removeVoter(_ context.Context, c *api.Client, _ *kmsg.RemoveRaftVoterRequest) kmsg.Response {
	err := cmp.Or(c.Need(api.AlterCluster, api.TheCluster), errFixedQuorum)
	return &kmsg.RemoveRaftVoterResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
}

// refuseShareState refuses the APIs with which Kafka's brokers store each other's share groups. It uses reflection
// because the five APIs have the same shape in different types.
func refuseShareState[Request kmsg.Request](_ context.Context, _ *api.Client, req Request) kmsg.Response {
	resp, message := req.ResponseKind(), reflect.ValueOf(new("Only a broker may use share groups' state."))
	room := api.MaxEntries
	repeat := func(asked, answer reflect.Value, list, id string, fill func(asked, answer reflect.Value)) {
		from, to := asked.FieldByName(list), answer.FieldByName(list)
		for i := 0; i < from.Len() && room > 0; i++ {
			room--
			to.Set(reflect.Append(to, reflect.Zero(to.Type().Elem())))
			to.Index(i).FieldByName(id).Set(from.Index(i).FieldByName(id))
			fill(from.Index(i), to.Index(i))
		}
	}
	repeat(reflect.ValueOf(req).Elem(), reflect.ValueOf(resp).Elem(), "Topics", "TopicID",
		func(asked, topic reflect.Value) {
			repeat(asked, topic, "Partitions", "Partition", func(_, partition reflect.Value) {
				partition.Addr().Interface().(interface{ Default() }).Default()
				partition.FieldByName("ErrorCode").SetInt(int64(kerr.ClusterAuthorizationFailed.Code))
				partition.FieldByName("ErrorMessage").Set(message)
			})
		})
	return resp
}

func (*handler) streamsHeartbeat(context.Context, *api.Client, *kmsg.StreamsGroupHeartbeatRequest) kmsg.Response {
	resp := kmsg.NewPtrStreamsGroupHeartbeatResponse()
	resp.ErrorCode, resp.ErrorMessage = protocol.ErrorCode(errNoStreams), protocol.ErrorMessage(errNoStreams)
	return resp
}

func (h *handler) describeStreamsGroups(
	_ context.Context, c *api.Client, req *kmsg.StreamsGroupDescribeRequest,
) kmsg.Response {
	resp := kmsg.NewPtrStreamsGroupDescribeResponse()
	for _, id := range req.Groups[:min(len(req.Groups), c.Scaled(api.MaxNamedGroups))] {
		g := kmsg.NewStreamsGroupDescribeResponseGroup()
		g.Group, g.ErrorCode = id, protocol.ErrorCode(errNoStreams)
		resp.Groups = append(resp.Groups, g)
	}
	return resp
}

func (*handler) updateStreamsTopology(
	context.Context, *api.Client, *kmsg.StreamsGroupTopologyDescriptionUpdateRequest,
) kmsg.Response {
	return &kmsg.StreamsGroupTopologyDescriptionUpdateResponse{
		ErrorCode: protocol.ErrorCode(errNoStreams), ErrorMessage: protocol.ErrorMessage(errNoStreams),
	}
}
