package server_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

const briskConsumers = noJoinDelay + `
group.consumer.min.heartbeat.interval.ms = 50
group.consumer.heartbeat.interval.ms = 50
group.consumer.assignment.interval.ms = 0
`

// A crew is franz-go consumers in the group "g". It fails the test if two of them own a partition at once.
type crew struct {
	*operator
	mu     sync.Mutex
	owners map[string]string // by topic/partition
	read   map[string]int
}

func newCrew(t *testing.T) *crew {
	return &crew{operator: newOperator(t, briskConsumers), owners: map[string]string{}, read: map[string]int{}}
}

func (c *crew) hire(name string, options ...kgo.Opt) (dismiss func()) {
	track := func(owns bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, topics map[string][]int32) { c.track(name, owns, topics) }
	}
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.broker.Addr()), kgo.ClientID(name), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"),
		kgo.HeartbeatInterval(50 * time.Millisecond), kgo.FetchMaxWait(50 * time.Millisecond),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(track(true)), kgo.OnPartitionsRevoked(track(false)),
		kgo.OnPartitionsLost(track(false)),
	}, options...)...)
	c.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	var polling sync.WaitGroup
	polling.Go(func() {
		for ctx.Err() == nil {
			records := client.PollFetches(ctx).Records()
			if err := client.CommitRecords(context.WithoutCancel(ctx), records...); err != nil {
				c.t.Errorf("%s could not commit: %v", name, err)
			}
			c.mu.Lock()
			c.read[name] += len(records)
			c.mu.Unlock()
			client.AllowRebalance()
		}
	})
	dismiss = sync.OnceFunc(func() { cancel(); polling.Wait(); client.Close() })
	c.t.Cleanup(dismiss)
	return dismiss
}

func (c *crew) track(name string, owns bool, topics map[string][]int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for topic, partitions := range topics {
		for _, partition := range partitions {
			key := fmt.Sprint(topic, "/", partition)
			if owner := c.owners[key]; owner != "" && owner != name {
				c.t.Errorf("%s and %s both own %s", owner, name, key)
			}
			delete(c.owners, key)
			if owns {
				c.owners[key] = name
			}
		}
	}
}

// await polls until look returns want.
func (o *operator) await(want string, look func() string) {
	o.t.Helper()
	deadline := time.Now().Add(time.Minute)
	for got := look(); got != want; got = look() {
		if time.Now().After(deadline) {
			o.t.Fatalf("got %s, want %s", got, want)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// settle waits for the group's type and state, and for how many partitions each consumer owns.
func (c *crew) settle(want string) {
	c.t.Helper()
	c.await(want, func() string {
		var kind string
		for _, g := range request[*kmsg.ListGroupsResponse](c.operator, 5, kmsg.NewPtrListGroupsRequest()).Groups {
			kind = g.GroupType + " " + g.GroupState
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		counts := map[string]int{}
		for _, owner := range c.owners {
			counts[owner]++
		}
		return fmt.Sprint(kind, " ", counts)
	})
}

// feed gives each partition of "t" a record, and waits until the crew has read total in all, each once.
func (c *crew) feed(partitions, total int) {
	c.t.Helper()
	c.store(produceTo("t", -1, slices.Repeat([]protocol.Batch{batchOf([]byte("v"))}, partitions)...))
	c.await(fmt.Sprint(total), func() string {
		c.mu.Lock()
		defer c.mu.Unlock()
		sum := 0
		for n := range maps.Values(c.read) {
			sum += n
		}
		return fmt.Sprint(sum)
	})
}

func TestALiveGroupMovesBetweenTheProtocols(t *testing.T) {
	for _, balancer := range []kgo.GroupBalancer{kgo.RangeBalancer(), kgo.CooperativeStickyBalancer()} {
		t.Run(balancer.ProtocolName(), func(t *testing.T) {
			c := newCrew(t)
			c.create(topicSpec("t", 6))
			old := kgo.Balancers(balancer)
			modern := []kgo.Opt{kgo.ServerSideBalancer(), kgo.Balancers(kgo.StickyBalancer())}
			dismissA, dismissB := c.hire("a", old), c.hire("b", old)
			c.settle("classic Stable map[a:3 b:3]")
			c.feed(6, 6)

			dismissX := c.hire("x", modern...)
			c.settle("consumer Stable map[a:2 b:2 x:2]")
			c.feed(6, 12)
			dismissA()
			dismissB()
			c.settle("consumer Stable map[x:6]")
			c.feed(6, 18)

			c.hire("c", old)
			c.hire("d", old)
			c.settle("consumer Stable map[c:2 d:2 x:2]")
			c.feed(6, 24)
			dismissX()
			c.settle("classic Stable map[c:3 d:3]")
			c.feed(6, 30)
		})
	}
}

func TestAPatternPicksUpNewTopicsAndPartitions(t *testing.T) {
	c := newCrew(t)
	c.create(topicSpec("t", 2), topicSpec("other", 2))
	pattern := []kgo.Opt{
		kgo.ServerSideBalancer(), kgo.Balancers(kgo.StickyBalancer()), kgo.ConsumeRegex(), kgo.ConsumeTopics("^t.*"),
	}
	c.hire("x", pattern...)
	c.hire("y", pattern...)
	c.settle("consumer Stable map[x:1 y:1]")
	c.feed(2, 2)
	c.create(topicSpec("too", 2))
	c.settle("consumer Stable map[x:2 y:2]")
	grow := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 4}}}
	c.expect("grow", request[*kmsg.CreatePartitionsResponse](c.operator, 3, grow).Topics[0].ErrorCode, nil)
	c.settle("consumer Stable map[x:3 y:3]")
	c.feed(4, 6)
}
