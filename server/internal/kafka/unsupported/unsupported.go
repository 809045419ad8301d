package kafka

import (
	"cmp"
	"context"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/protocol"
)

// absentRoutes answer as a Kafka does that has these features turned off. Tools tell a broker's release
// from its set of APIs, and they hide what works here if any of these is missing.
var absentRoutes = []route{
	serve(0, 3, (*Broker).createToken, noRight),
	serve(0, 2, (*Broker).renewToken, noRight),
	serve(0, 2, (*Broker).expireToken, noRight),
	serve(0, 3, (*Broker).describeTokens, noRight),

	serve(0, 0, (*Broker).unregisterBroker, alterCluster),
	serve(0, 0, (*Broker).unregisterController, alterCluster),
	serve(0, 1, (*Broker).addVoter, alterCluster),
	serve(0, 0, (*Broker).removeVoter, alterCluster),

	shareStateRoute(kmsg.InitializeShareGroupState, 0),
	shareStateRoute(kmsg.ReadShareGroupState, 0),
	shareStateRoute(kmsg.WriteShareGroupState, 1),
	shareStateRoute(kmsg.DeleteShareGroupState, 0),
	shareStateRoute(kmsg.ReadShareGroupStateSummary, 1),

	serve(0, 1, (*Broker).streamsHeartbeat, noRight),
	serve(0, 1, (*Broker).describeStreamsGroups, noRight),
	serve(0, 0, (*Broker).updateStreamsTopology, noRight),
}

var (
	errFixedQuorum = protocol.Errorf(kerr.UnsupportedVersion, "Skerry is a single node, and its voters cannot change.")
	errNoStreams   = protocol.Errorf(kerr.UnsupportedVersion, "Skerry has no streams groups. Set group.protocol=classic.")
)

// tokenRefusal returns Kafka's code, and the time that it gives with it.
func (c *Client) tokenRefusal() (code int16, time int64) {
	if c.Principal == Anonymous {
		return kerr.DelegationTokenRequestNotAllowed.Code, -1
	}
	return kerr.DelegationTokenAuthDisabled.Code, 0
}

func (*Broker) createToken(_ context.Context, c *Client, _ *kmsg.CreateDelegationTokenRequest) kmsg.Response {
	code, time := c.tokenRefusal()
	kind, name, _ := strings.Cut(c.Principal, ":")
	return &kmsg.CreateDelegationTokenResponse{
		ErrorCode: code, IssueTimestamp: time, ExpiryTimestamp: time, MaxTimestamp: time,
		PrincipalType: kind, PrincipalName: name, TokenRequesterPrincipalType: kind, TokenRequesterPrincipalName: name,
	}
}

func (*Broker) renewToken(_ context.Context, c *Client, _ *kmsg.RenewDelegationTokenRequest) kmsg.Response {
	code, time := c.tokenRefusal()
	return &kmsg.RenewDelegationTokenResponse{ErrorCode: code, ExpiryTimestamp: time}
}

func (*Broker) expireToken(_ context.Context, c *Client, _ *kmsg.ExpireDelegationTokenRequest) kmsg.Response {
	code, time := c.tokenRefusal()
	return &kmsg.ExpireDelegationTokenResponse{ErrorCode: code, ExpiryTimestamp: time}
}

func (*Broker) describeTokens(_ context.Context, c *Client, _ *kmsg.DescribeDelegationTokenRequest) kmsg.Response {
	code, _ := c.tokenRefusal()
	return &kmsg.DescribeDelegationTokenResponse{ErrorCode: code}
}

// whyRegistered returns why a node cannot be unregistered.
func (b *Broker) whyRegistered(c *Client, node int32, unknown *kerr.Error) error {
	refusal := protocol.Errorf(unknown, "There is no node %d.", node)
	if node == b.settings().NodeID {
		refusal = protocol.Errorf(kerr.InvalidRequest, "Node %d is the only one, and cannot be unregistered.", node)
	}
	return cmp.Or(c.need(alterCluster, theCluster), refusal)
}

func (b *Broker) unregisterBroker(_ context.Context, c *Client, req *kmsg.UnregisterBrokerRequest) kmsg.Response {
	err := b.whyRegistered(c, req.BrokerID, kerr.BrokerIDNotRegistered)
	return &kmsg.UnregisterBrokerResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
}

func (b *Broker) unregisterController(_ context.Context, c *Client, req *kmsg.UnregisterControllerRequest) kmsg.Response {
	err := b.whyRegistered(c, req.ControllerID, kerr.ControllerIDNotRegistered)
	return &kmsg.UnregisterControllerResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
}

func (*Broker) addVoter(_ context.Context, c *Client, _ *kmsg.AddRaftVoterRequest) kmsg.Response {
	err := cmp.Or(c.need(alterCluster, theCluster), errFixedQuorum)
	return &kmsg.AddRaftVoterResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
}

func (*Broker) removeVoter(_ context.Context, c *Client, _ *kmsg.RemoveRaftVoterRequest) kmsg.Response {
	err := cmp.Or(c.need(alterCluster, theCluster), errFixedQuorum)
	return &kmsg.RemoveRaftVoterResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
}

// shareStateRoute refuses an API with which Kafka's brokers keep each other's share groups.
func shareStateRoute(key kmsg.Key, maxVersion int16) route {
	return route{key: key, max: maxVersion, rule: []acl.Right{noRight}, handle: refuseShareState}
}

// refuseShareState uses reflection because the five APIs have the same shape in different types.
func refuseShareState(_ *Broker, _ context.Context, _ *Client, req kmsg.Request) kmsg.Response {
	resp, message := req.ResponseKind(), reflect.ValueOf(new("Only a broker may use share groups' state."))
	room := maxAdminEntries
	repeat := func(asked, answer reflect.Value, list, id string, fill func(asked, answer reflect.Value)) {
		from, to := asked.FieldByName(list), answer.FieldByName(list)
		for i := 0; i < from.Len() && room > 0; i++ {
			room--
			to.Set(reflect.Append(to, reflect.Zero(to.Type().Elem())))
			to.Index(i).FieldByName(id).Set(from.Index(i).FieldByName(id))
			fill(from.Index(i), to.Index(i))
		}
	}
	repeat(reflect.ValueOf(req).Elem(), reflect.ValueOf(resp).Elem(), "Topics", "TopicID", func(asked, topic reflect.Value) {
		repeat(asked, topic, "Partitions", "Partition", func(_, partition reflect.Value) {
			partition.Addr().Interface().(interface{ Default() }).Default()
			partition.FieldByName("ErrorCode").SetInt(int64(kerr.ClusterAuthorizationFailed.Code))
			partition.FieldByName("ErrorMessage").Set(message)
		})
	})
	return resp
}

func (*Broker) streamsHeartbeat(context.Context, *Client, *kmsg.StreamsGroupHeartbeatRequest) kmsg.Response {
	resp := kmsg.NewPtrStreamsGroupHeartbeatResponse()
	resp.ErrorCode, resp.ErrorMessage = protocol.ErrorCode(errNoStreams), protocol.ErrorMessage(errNoStreams)
	return resp
}

func (b *Broker) describeStreamsGroups(_ context.Context, _ *Client, req *kmsg.StreamsGroupDescribeRequest) kmsg.Response {
	resp := kmsg.NewPtrStreamsGroupDescribeResponse()
	for _, id := range req.Groups[:min(len(req.Groups), b.scaled(maxNamedGroups))] {
		g := kmsg.NewStreamsGroupDescribeResponseGroup()
		g.Group, g.ErrorCode = id, protocol.ErrorCode(errNoStreams)
		resp.Groups = append(resp.Groups, g)
	}
	return resp
}

func (*Broker) updateStreamsTopology(context.Context, *Client, *kmsg.StreamsGroupTopologyDescriptionUpdateRequest) kmsg.Response {
	return &kmsg.StreamsGroupTopologyDescriptionUpdateResponse{
		ErrorCode: protocol.ErrorCode(errNoStreams), ErrorMessage: protocol.ErrorMessage(errNoStreams),
	}
}
