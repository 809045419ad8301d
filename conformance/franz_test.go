//go:build conformance

package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// franz plays the scenario with franz-go.
type franz struct {
	scenario
	t     *testing.T
	admin *kadm.Client
	seen  transcript
}

func playFranz(t *testing.T, s scenario) transcript {
	f, ctx := franz{s, t, newAdmin(t, s.broker), transcript{}}, stepContext(t)
	inGroup := []kgo.Opt{kgo.ConsumeTopics(s.name), kgo.ConsumerGroup(s.name), kgo.DisableAutoCommit()}
	f.createTopic(ctx)
	f.produce(0, 300)
	member := f.read("record", 300, inGroup...)
	check(t, member.CommitUncommittedOffsets(ctx))
	f.describeGroup(ctx)
	member.Close()
	f.produce(300, 303)
	f.read("resumed", 3, inGroup...).Close()
	f.read("at time", 1, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{
		s.name: {0: kgo.NewOffset().AfterMilli(s.start + 151)},
	})).Close()
	f.describeTopic(ctx)
	f.describePlacement(ctx)
	f.editOffsets(ctx)
	_, err := f.admin.DeleteGroup(ctx, s.name)
	check(t, err)
	_, err = f.admin.DeleteTopic(ctx, s.name)
	check(t, err)
	return f.seen
}

func (f franz) createTopic(ctx context.Context) {
	brokers, err := f.admin.ListBrokers(ctx)
	check(f.t, err)
	f.seen.add("brokers", len(brokers))
	createTopic(f.t, f.broker, f.name, 2, map[string]*string{"retention.ms": new("86400000")})
	_, err = f.admin.CreateTopic(ctx, 2, 1, nil, f.name)
	f.seen.add("exists", errors.Is(err, kerr.TopicAlreadyExists))
	_, err = f.admin.UpdatePartitions(ctx, 3, f.name)
	check(f.t, err)
	_, err = f.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("172800000")}}, f.name)
	check(f.t, err)
}

func (f franz) produce(from, to int) {
	var records []*kgo.Record
	for i := from; i < to; i++ {
		n := strconv.Itoa(i)
		records = append(records, &kgo.Record{
			Topic: f.name, Partition: int32(i % 3), Timestamp: time.UnixMilli(f.start + int64(i)),
			Key: []byte("k" + n), Value: []byte("v" + n), Headers: []kgo.RecordHeader{{Key: "n", Value: []byte(n)}},
		})
	}
	produce(f.t, newClient(f.t, f.broker), records...)
	for _, r := range records {
		f.seen.add(fmt.Sprint("acked ", r.Partition), r.Offset)
	}
}

func (f franz) read(step string, count int, opts ...kgo.Opt) *kgo.Client {
	client := newClient(f.t, f.broker, opts...)
	for _, r := range poll(f.t, client, count) {
		f.seen.add(fmt.Sprint(step, " ", r.Partition), fmt.Sprintf("%d %s %s +%d %s=%s",
			r.Offset, r.Key, r.Value, r.Timestamp.UnixMilli()-f.start, r.Headers[0].Key, r.Headers[0].Value))
	}
	return client
}

func (f franz) describeGroup(ctx context.Context) {
	described, err := f.admin.DescribeGroups(ctx, f.name)
	check(f.t, err)
	f.seen.add("group", fmt.Sprint(strings.ToLower(described[f.name].State), " ", len(described[f.name].Members)))
	listed, err := f.admin.ListGroups(ctx)
	check(f.t, err)
	f.seen.add("group listed", slices.Contains(listed.Groups(), f.name))
	f.noteOffsets(ctx, "committed")
}

func (f franz) noteOffsets(ctx context.Context, step string) {
	offsets, err := f.admin.FetchOffsets(ctx, f.name)
	check(f.t, err)
	offsets.Each(func(o kadm.OffsetResponse) { f.seen.add(fmt.Sprint(step, " ", o.Partition), o.At) })
}

func (f franz) firstPartitionAt(offset int64) kadm.Offsets {
	return kadm.OffsetsList{{Topic: f.name, At: offset, LeaderEpoch: -1}}.Offsets()
}

func (f franz) describeTopic(ctx context.Context) {
	topics, err := f.admin.ListTopics(ctx, f.name)
	check(f.t, err)
	f.seen.add("partitions", len(topics[f.name].Partitions))
	configs, err := f.admin.DescribeTopicConfigs(ctx, f.name)
	check(f.t, err)
	for _, config := range configs[0].Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			f.seen.add("config", config.Key+"="+config.MaybeValue())
		}
	}
	trimmed, err := f.admin.DeleteRecords(ctx, f.firstPartitionAt(10))
	check(f.t, err)
	f.seen.add("trimmed", trimmed[f.name][0].LowWatermark)
	ends, err := f.admin.ListEndOffsets(ctx, f.name)
	check(f.t, err)
	f.seen.add("end", ends[f.name][0].Offset)
}

func (f franz) describePlacement(ctx context.Context) {
	dirs, err := f.admin.DescribeBrokerLogDirs(ctx, 1, nil)
	check(f.t, err)
	dirs.Each(func(dir kadm.DescribedLogDir) { f.seen.add("log dir partitions", len(dir.Topics[f.name])) })
	first := kadm.TopicsSet{f.name: {0: {}}}
	elected, err := f.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, first)
	check(f.t, err)
	f.seen.add("election needed", !errors.Is(elected[f.name][0].Err, kerr.ElectionNotNeeded))
	moving, err := f.admin.ListPartitionReassignments(ctx, first)
	check(f.t, err)
	f.seen.add("reassignments", len(moving[f.name]))
}

func (f franz) editOffsets(ctx context.Context) {
	check(f.t, f.admin.CommitAllOffsets(ctx, f.name, f.firstPartitionAt(20)))
	f.noteOffsets(ctx, "reset")
	_, err := f.admin.DeleteOffsets(ctx, f.name, kadm.TopicsSet{f.name: {0: {}}})
	check(f.t, err)
	f.noteOffsets(ctx, "kept")
}
