package group

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/group/classic"
)

func (n *node) joinConsumer(groupID, memberID string) error {
	_, err := n.ConsumerHeartbeat(n.t.Context(), classic.Client{}, &kmsg.ConsumerGroupHeartbeatRequest{
		Group: groupID, MemberID: memberID, RebalanceTimeoutMillis: 60_000,
		SubscribedTopicNames: []string{"t"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	})
	return err
}

// Every record of every member repeats the group's id, and one step can write them all.
func TestALongGroupIDCountsForEachMember(t *testing.T) {
	n, groupID := bootWithTopic(t, 1), strings.Repeat("g", classic.MaxNameBytes)
	const recordsPerMember = 3
	var err error
	for i := 0; err == nil && i <= maxGroupBytes/(recordsPerMember*len(groupID)); i++ {
		err = n.joinConsumer(groupID, fmt.Sprint(i))
	}
	if !errors.Is(err, kerr.GroupMaxSizeReached) {
		t.Errorf("the member whose records pass the limit got %v", err)
	}
}
