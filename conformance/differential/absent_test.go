//go:build conformance

package differential

import (
	"net/netip"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

var absentAPIs = apis(
	kmsg.CreateDelegationToken, kmsg.RenewDelegationToken, kmsg.ExpireDelegationToken, kmsg.DescribeDelegationToken,
	kmsg.UnregisterBroker, kmsg.UnregisterController, kmsg.AddRaftVoter, kmsg.RemoveRaftVoter,
	kmsg.InitializeShareGroupState, kmsg.ReadShareGroupState, kmsg.WriteShareGroupState, kmsg.DeleteShareGroupState,
	kmsg.ReadShareGroupStateSummary,
	kmsg.StreamsGroupHeartbeat, kmsg.StreamsGroupDescribe, kmsg.StreamsGroupTopologyDescriptionUpdate,
)

func TestAPIsOfAbsentFeatures(t *testing.T) {
	compare(t, absentAPIs, func(c *client) { c.tryAbsentFeatures("") })
}

func (c *client) tryAbsentFeatures(who string) {
	try := func(name string, requests ...kmsg.Request) {
		for _, request := range requests {
			c.askInOrder(name+who, request)
		}
	}
	try("tokens", new(kmsg.CreateDelegationTokenRequest), &kmsg.RenewDelegationTokenRequest{HMAC: []byte("x")},
		&kmsg.ExpireDelegationTokenRequest{HMAC: []byte("x")}, new(kmsg.DescribeDelegationTokenRequest))

	const otherNode = 9
	directory := [16]byte{1}
	try("other nodes", &kmsg.UnregisterBrokerRequest{BrokerID: otherNode},
		&kmsg.UnregisterControllerRequest{ControllerID: otherNode},
		&kmsg.RemoveRaftVoterRequest{VoterID: otherNode, VoterDirectoryID: directory},
		&kmsg.AddRaftVoterRequest{
			TimeoutMillis: timeoutMillis, VoterID: otherNode, VoterDirectoryID: directory, AckWhenCommitted: true,
			Listeners: []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: "127.0.0.1", Port: c.ownPort()}},
		})

	try("share state of no group",
		&kmsg.InitializeShareGroupStateRequest{}, &kmsg.ReadShareGroupStateRequest{},
		&kmsg.WriteShareGroupStateRequest{},
		&kmsg.DeleteShareGroupStateRequest{}, &kmsg.ReadShareGroupStateSummaryRequest{})
	if c.user == stranger { // Kafka serves these to a user who may act as a broker.
		try("share state",
			&kmsg.DeleteShareGroupStateRequest{GroupID: "g", Topics: []kmsg.DeleteShareGroupStateRequestTopic{
				{TopicID: directory, Partitions: []kmsg.DeleteShareGroupStateRequestTopicPartition{{Partition: 3}}},
			}},
			&kmsg.ReadShareGroupStateRequest{GroupID: "g", Topics: []kmsg.ReadShareGroupStateRequestTopic{
				{TopicID: directory, Partitions: []kmsg.ReadShareGroupStateRequestTopicPartition{{Partition: 3}}},
			}})
	}

	group := c.name("streams")
	try("streams", &kmsg.StreamsGroupHeartbeatRequest{
		Group: group, MemberID: "m", MemberEpoch: 1, RebalanceTimeoutMillis: -1,
	},
		&kmsg.StreamsGroupDescribeRequest{Groups: []string{group}},
		&kmsg.StreamsGroupTopologyDescriptionUpdateRequest{Group: group, MemberID: "m"})
}

func (c *client) ownPort() uint16 { return netip.MustParseAddrPort(c.broker.addr).Port() }

func TestFranzGoGuessesTheSameRelease(t *testing.T) {
	compare(t, nil, func(c *client) {
		versions := kversion.FromApiVersionsResponse(c.quietly(apiVersions()).(*kmsg.ApiVersionsResponse))
		if guess := versions.VersionGuess(); guess != "v4.4" {
			t.Errorf("the guess for %s is %q", c.broker.addr, guess)
		}
	})
}
