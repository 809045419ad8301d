package load

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const (
	groupConnections = 64
	// sessionMillis is the default of Kafka's consumers.
	sessionMillis = 45_000
)

// Groups is many consumer groups on one topic, half on each protocol. Each has
// one member, which holds every partition. They share a few connections.
type Groups struct {
	topic   Topic
	members []member
}

type member struct {
	group, id string
	classic   bool
	epoch     int32 // or generation
	committed int64 // as acknowledged, in partition 0; each further one is an offset ahead
}

// JoinGroups returns once every member has its partitions.
func JoinGroups(ctx context.Context, topic Topic, groups int) (*Groups, error) {
	gs := &Groups{topic: topic, members: make([]member, groups)}
	for i := range gs.members {
		gs.members[i] = member{group: fmt.Sprint(topic.Name, "-", i), classic: i%2 == 0}
	}
	err := gs.each(ctx, 0, func(c *client, m *member) error {
		if m.classic {
			return m.joinClassic(c, topic)
		}
		return m.joinConsumer(c, topic)
	})
	return gs, err
}

// Commit has each member, round-robin, send a heartbeat and commit all its offsets. It returns the number of commits.
func (gs *Groups) Commit(ctx context.Context, duration time.Duration) (int64, error) {
	var commits atomic.Int64
	err := gs.each(ctx, duration, func(c *client, m *member) error {
		if err := m.heartbeat(c); err != nil {
			return err
		}
		commits.Add(1)
		return m.commit(c, gs.topic)
	})
	return commits.Load(), err
}

// ReadBack demands that the broker still has every member, and the offsets that it acknowledged last.
func (gs *Groups) ReadBack(ctx context.Context) error {
	return gs.each(ctx, 0, func(c *client, m *member) error {
		if err := m.heartbeat(c); err != nil {
			return err
		}
		var resp kmsg.OffsetFetchResponse
		if err := c.call(&kmsg.OffsetFetchRequest{Version: 7, Group: m.group}, &resp); err != nil {
			return err
		}
		return m.checkOffsets(&resp, gs.topic)
	})
}

// each visits every member once, and then goes round until the duration is over.
func (gs *Groups) each(ctx context.Context, duration time.Duration, visit func(*client, *member) error) error {
	lanes, ctx := errgroup.WithContext(ctx)
	end := time.Now().Add(duration)
	connections := min(groupConnections, len(gs.members))
	for lane := range connections {
		lanes.Go(func() error {
			c, err := dial(ctx, gs.topic.Addr)
			if err != nil {
				return err
			}
			defer c.close()
			own := gs.members[lane*len(gs.members)/connections : (lane+1)*len(gs.members)/connections]
			for i := 0; i < len(own) || time.Now().Before(end); i++ {
				m := &own[i%len(own)]
				if err := visit(c, m); err != nil {
					return fmt.Errorf("group %s: %w", m.group, err)
				}
			}
			return nil
		})
	}
	return lanes.Wait()
}

func (m *member) joinClassic(c *client, topic Topic) error {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{topic.Name}}
	join := kmsg.JoinGroupRequest{
		Version: 9, Group: m.group, SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: sessionMillis,
		ProtocolType: "consumer",
		Protocols:    []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
	var joined kmsg.JoinGroupResponse
	for range 2 { // the first is only handed an id
		if err := c.call(&join, &joined); err != nil {
			return err
		}
		join.MemberID = joined.MemberID
	}
	if err := kerr.ErrorForCode(joined.ErrorCode); err != nil {
		return err
	}
	m.id, m.epoch = joined.MemberID, joined.Generation
	assignment := kmsg.ConsumerMemberAssignment{
		Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic.Name, Partitions: topic.indexes()}},
	}
	var synced kmsg.SyncGroupResponse
	err := c.call(&kmsg.SyncGroupRequest{
		Version: 4, Group: m.group, MemberID: m.id, Generation: m.epoch,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{
			{MemberID: m.id, MemberAssignment: assignment.AppendTo(nil)},
		},
	}, &synced)
	return cmp.Or(err, kerr.ErrorForCode(synced.ErrorCode))
}

func (m *member) joinConsumer(c *client, topic Topic) error {
	m.id = m.group + "-member"
	var resp kmsg.ConsumerGroupHeartbeatResponse
	err := c.call(&kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: m.group, MemberID: m.id, RebalanceTimeoutMillis: sessionMillis,
		SubscribedTopicNames: []string{topic.Name}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}, &resp)
	if err := cmp.Or(err, kerr.ErrorForCode(resp.ErrorCode)); err != nil {
		return err
	}
	m.epoch = resp.MemberEpoch
	if resp.Assignment == nil || len(resp.Assignment.Topics) == 0 {
		return fmt.Errorf("%s was assigned no partitions", m.id)
	}
	return nil
}

func (m *member) heartbeat(c *client) error {
	if m.classic {
		var resp kmsg.HeartbeatResponse
		err := c.call(&kmsg.HeartbeatRequest{Version: 4, Group: m.group, MemberID: m.id, Generation: m.epoch}, &resp)
		return cmp.Or(err, kerr.ErrorForCode(resp.ErrorCode))
	}
	var resp kmsg.ConsumerGroupHeartbeatResponse
	err := c.call(&kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: m.group, MemberID: m.id, MemberEpoch: m.epoch, RebalanceTimeoutMillis: -1,
	}, &resp)
	return cmp.Or(err, kerr.ErrorForCode(resp.ErrorCode))
}

func (m *member) commit(c *client, topic Topic) error {
	next := m.committed + 1
	offsets := make([]kmsg.OffsetCommitRequestTopicPartition, topic.Partitions)
	for i := range offsets {
		offsets[i] = kmsg.OffsetCommitRequestTopicPartition{Partition: int32(i), Offset: next + int64(i)}
	}
	var resp kmsg.OffsetCommitResponse
	if err := c.call(&kmsg.OffsetCommitRequest{
		Version: 9, Group: m.group, MemberID: m.id, Generation: m.epoch,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic.Name, Partitions: offsets}},
	}, &resp); err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return err
			}
		}
	}
	m.committed = next
	return nil
}

func (m *member) checkOffsets(resp *kmsg.OffsetFetchResponse, topic Topic) error {
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != topic.Partitions {
		return fmt.Errorf("it lacks some of its %d offsets", topic.Partitions)
	}
	for _, p := range resp.Topics[0].Partitions {
		if want := m.committed + int64(p.Partition); p.Offset != want {
			return fmt.Errorf("partition %d is at offset %d, but %d was acknowledged", p.Partition, p.Offset, want)
		}
	}
	return nil
}
