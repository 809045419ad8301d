package group

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/base/memory"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/offsets"
	"skerry/internal/testkit/memdisk"
	"skerry/storage"
)

const retention = 6 * time.Hour

// A node is a coordinator with its catalog and store, on a disk in memory.
type node struct {
	*Coordinator
	t    testing.TB
	disk *memdisk.Disk
}

func boot(t testing.TB, disk *memdisk.Disk) *node {
	t.Helper()
	return bootScaled(t, disk, memory.Scale{})
}

func bootScaled(t testing.TB, disk *memdisk.Disk, scale memory.Scale) *node {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	broker, err := settings.ParseBroker(map[string]string{
		"group.initial.rebalance.delay.ms": "0",
		"offsets.retention.minutes":        fmt.Sprint(retention.Minutes()),
	})
	must(t, err)
	store, err := storage.Open(storage.Options{FS: disk, JournalBytes: 1 << 20, TailBytes: 8 << 20, Scale: scale})
	must(t, err)
	topics, err := catalog.Open(store, broker, log)
	must(t, err)
	c, err := Open(store, topics, broker, log)
	must(t, err)
	n := &node{Coordinator: c, t: t, disk: disk}
	t.Cleanup(n.stop)
	return n
}

// bootWithTopic starts on a new disk, and creates the topic "t".
func bootWithTopic(t testing.TB, seed uint64) *node {
	t.Helper()
	n := boot(t, memdisk.New(seed))
	n.createTopic("t")
	must(t, n.Prepare(t.Context()))
	return n
}

func (n *node) stop() {
	if !n.closed {
		n.Close()
		_ = n.store.Close() // fails after a power cut
	}
}

// powerCycle cuts power, and boots from what survived.
func (n *node) powerCycle() *node {
	n.t.Helper()
	disk := n.disk.Reboot()
	n.stop()
	return bootScaled(n.t, disk, n.store.Scale())
}

// stallWrites holds back every write until the result is called.
func (n *node) stallWrites() (resume func()) {
	stall := make(chan struct{})
	n.disk.Intercept(func(call memdisk.Call) memdisk.Fault {
		if call.Kind.Mutates() {
			return memdisk.Fault{Stall: stall}
		}
		return memdisk.Fault{}
	})
	return func() { close(stall) }
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const partitions = 4

func (n *node) createTopic(name string) {
	n.t.Helper()
	must(n.t, n.topics.Edit(context.Background(), catalog.Commit, 1, func(d *catalog.Draft, _ int) error {
		_, err := d.Create(name, partitions, nil)
		return err
	})[0])
}

func (n *node) deleteTopic(name string) error {
	return n.topics.Edit(context.Background(), catalog.Commit, 1, func(d *catalog.Draft, _ int) error {
		return d.Delete(n.topics.Topic(name))
	})[0]
}

// nonMember commits without being a member.
func nonMember(groupID string) caller.Member { return caller.Member{Group: groupID, Generation: -1} }

// records sets every partition of a topic to one offset.
func (n *node) records(topic string, offset int64, metadata string) []offsets.Record {
	records := make([]offsets.Record, partitions)
	for i := range records {
		records[i] = offsets.Record{
			Key:      offsets.Key{Topic: topic, Partition: int32(i)},
			Position: offsets.Position{Offset: offset, Metadata: metadata},
			TopicID:  n.topics.Topic(topic).ID,
		}
	}
	return records
}

func (n *node) commit(from caller.Member, topic string, offset int64) error {
	return n.Commit(context.Background(), from, BrokerRetention, n.records(topic, offset, ""))
}

// offset returns the one offset that a group has in every partition of a topic, or -1.
func (n *node) offset(groupID, topic string) int64 {
	n.t.Helper()
	var found [partitions]int64
	err := n.ReadOffsets(context.Background(), groupID, func(view Offsets) {
		for i := range found {
			found[i] = -1
			if p, ok := view.Get(offsets.Key{Group: groupID, Topic: topic, Partition: int32(i)}); ok {
				found[i] = p.Offset
			}
		}
	})
	for _, offset := range found {
		if offset != found[0] || err != nil {
			n.t.Errorf("group %s has offsets %v in %s (error: %v)", groupID, found, topic, err)
			break
		}
	}
	return found[0]
}

func (n *node) wantOffset(groupID, topic string, want int64) {
	n.t.Helper()
	if got := n.offset(groupID, topic); got != want {
		n.t.Errorf("group %s has offset %d in %s, want %d", groupID, got, topic, want)
	}
}

// wantState takes "" for a group that should not exist.
func (n *node) wantState(groupID, want string) {
	n.t.Helper()
	groups, err := n.Describe(context.Background(), []string{groupID})
	if got := groups[groupID].State; got != want || err != nil {
		n.t.Errorf("group %s is %q (error: %v), want %q", groupID, got, err, want)
	}
}

// join subscribes a new member to "t", with a session of 30 minutes.
func (n *node) join(ctx context.Context, groupID string) (caller.Member, error) {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"t"}}
	resp := n.Join(ctx, caller.Client{ID: "client"}, &kmsg.JoinGroupRequest{
		Group: groupID, SessionTimeoutMillis: 30 * 60_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}, func() {})
	return caller.Member{
		Group: groupID, Generation: resp.Generation, MemberID: resp.MemberID,
	}, kerr.ErrorForCode(resp.ErrorCode)
}

func (n *node) sync(from caller.Member) error {
	req := &kmsg.SyncGroupRequest{Group: from.Group, Generation: from.Generation, MemberID: from.MemberID}
	return kerr.ErrorForCode(n.Sync(context.Background(), req, func() {}).ErrorCode)
}

// settle makes a stable group of one member.
func (n *node) settle(groupID string) caller.Member {
	n.t.Helper()
	member, err := n.join(n.t.Context(), groupID)
	must(n.t, err)
	must(n.t, n.sync(member))
	return member
}
