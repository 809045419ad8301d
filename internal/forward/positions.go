package forward

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/rawfetch"
)

const (
	positionVersion = 1
	// positionsFetchBytes is small, so that reading advances over a link that stays up only briefly.
	positionsFetchBytes = 128 << 10
)

// PositionsTopic is where the upstream keeps how far a site has got. Each site
// has its own, or a site that lost its link in mid-transaction would hold up the start of every other.
func PositionsTopic(site string) string { return "__skerry_positions." + site }

// positionsSettings keep the topic short, since it is read whole at each start.
var positionsSettings = map[string]*string{
	"cleanup.policy":            new("compact"),
	"segment.bytes":             new("1048576"),
	"segment.ms":                new("600000"),
	"delete.retention.ms":       new("600000"),
	"min.cleanable.dirty.ratio": new("0.1"),
	"message.timestamp.type":    new("LogAppendTime"), // the box's clock may be anywhere
}

// A position is where a source's next record is read, and where it goes.
type position struct {
	Version   int   `json:"version"`
	Epoch     int32 `json:"epoch"` // the leader epoch of the record before Offset
	Offset    int64 `json:"offset"`
	Partition int32 `json:"upstream_partition"`
}

// key holds the topic's id, so that a topic that is made again starts afresh.
func (src *source) key() string {
	t := src.topic
	return fmt.Sprintf("%s/%d/%s/%s", t.name, src.partition, base64.RawURLEncoding.EncodeToString(t.id[:]), t.upstream)
}

// A positionBook is a copy of the upstream's positions topic.
type positionBook struct {
	topicID   kadm.TopicID
	epoch     int32 // of its leader. An upstream that has lost records has a new one, however long the topic is by now
	next      int64 // the offset in that topic up to which it is a copy
	positions map[string]position
}

func (b *positionBook) get(src *source) (position, bool) {
	at, ok := b.positions[src.key()]
	return at, ok
}

// record is the source's cursor as the upstream stores it.
func (b *positionBook) record(topic string, src *source) *kgo.Record {
	at := src.cursor
	at.Version = positionVersion
	value, _ := json.Marshal(at) // it holds only numbers
	return &kgo.Record{Topic: topic, Key: []byte(src.key()), Value: value}
}

// apply takes in a committed record, whether read or just written.
func (b *positionBook) apply(r *kgo.Record) error {
	var at position
	switch {
	case r.Value == nil:
		delete(b.positions, string(r.Key))
	case json.Unmarshal(r.Value, &at) != nil || at.Version != positionVersion || at.Offset < 0 || at.Partition < 0:
		// A guess would send records twice, or skip them.
		return fmt.Errorf("offset %d of upstream topic %q is not a position that this version of Skerry can read", r.Offset, r.Topic)
	default:
		b.positions[string(r.Key)] = at
	}
	b.next = max(b.next, r.Offset+1)
	return nil
}

// read brings the copy up to date. It waits for any transaction that is open in the topic.
func (b *positionBook) read(ctx context.Context, u *upstream, topic string) error {
	detail, err := u.ensure(ctx, wantedTopic{name: topic, partitions: 1, settings: positionsSettings})
	if err != nil {
		return err
	}
	if !may(detail, kadm.OpRead) { // said now, and not at the first reboot with nobody there
		return fmt.Errorf("the upstream user lacks the right READ on topic %q", topic)
	}
	admin := kadm.NewClient(u.Client)
	start, err := listOffset(ctx, admin.ListStartOffsets, topic)
	if err != nil {
		return err
	}
	end, err := listOffset(ctx, admin.ListEndOffsets, topic)
	if err != nil {
		return err
	}
	if epoch := detail.Partitions[0].LeaderEpoch; b.positions == nil || b.topicID != detail.ID || b.epoch != epoch || b.next > end {
		if err := checkCompacted(ctx, admin, topic); err != nil {
			return err
		}
		*b = positionBook{topicID: detail.ID, epoch: epoch, positions: map[string]position{}}
	}
	for b.next = max(b.next, start); b.next < end; {
		if err := b.fetch(ctx, u, detail); err != nil {
			return err
		}
	}
	return nil
}

func listOffset(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error), topic string) (int64, error) {
	for {
		listed, err := list(ctx, topic)
		if err != nil {
			return 0, err
		}
		found, ok := listed.Lookup(topic, 0)
		if ok && !kerr.IsRetriable(found.Err) {
			return found.Offset, found.Err
		}
		if err := sleep(ctx, 2*pollInterval); err != nil { // a new topic has no leader at first
			return 0, err
		}
	}
}

// checkCompacted refuses a topic from which positions would expire, if the user may see its settings.
func checkCompacted(ctx context.Context, admin *kadm.Client, topic string) error {
	described, err := admin.DescribeTopicConfigs(ctx, topic)
	if _, denied := errors.AsType[*kadm.AuthError](err); err != nil && !denied {
		return err
	}
	expires := func(c kadm.Config) bool {
		return c.Key == "cleanup.policy" && strings.Contains(c.MaybeValue(), "delete")
	}
	if len(described) == 1 && slices.ContainsFunc(described[0].Configs, expires) {
		return fmt.Errorf("upstream topic %q must have cleanup.policy=compact, or positions would expire and records be sent twice", topic)
	}
	return nil
}

func (b *positionBook) fetch(ctx context.Context, u *upstream, topic kadm.TopicDetail) error {
	request := rawfetch.Request{Topic: topic, Offset: b.next, MaxBytes: positionsFetchBytes, MaxWait: 500 * time.Millisecond}
	records, next, err := rawfetch.Committed(ctx, u.Client, request)
	if err != nil {
		return fmt.Errorf("reading upstream topic %q: %w", topic.Topic, err)
	}
	for _, r := range records {
		if err := b.apply(r); err != nil {
			return err
		}
	}
	// An empty answer is no gap, as compaction keeps a log's last batch. The upstream may be waiting for its own bucket.
	b.next = max(b.next, next)
	return nil
}
