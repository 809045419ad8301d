package forward

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/base/rawfetch"
	"skerry/internal/base/retry"
)

// fetchBytes is small, so that reading advances over a link that stays up only briefly.
const fetchBytes = 128 << 10

// wantedBook is a topic that stays short, since it is read whole at each start.
func wantedBook(name string) wantedTopic {
	return wantedTopic{name: name, partitions: 1, compact: "compact", settings: []setting{
		{name: "message.timestamp.type", values: []string{"LogAppendTime"}}, // the box's clock may be anywhere
		{name: "segment.ms", values: []string{"600000", "14400000"}},
		smallSegments,
		{name: "delete.retention.ms", values: []string{"600000"}},
		{name: "min.cleanable.dirty.ratio", values: []string{"0.1"}},
	}}
}

// A positionBook is a copy of the upstream's positions topic.
type positionBook struct {
	topic     kadm.TopicDetail
	next      int64                 // the offset in that topic up to which it is a copy
	marker    int64                 // where the marker of the last commit from here is due
	positions map[string][]position // by source, with one for each run
	greetings greetings
}

func (b *positionBook) of(source string) []position { return b.positions[source] }

// apply takes in a committed record, whether read or just written.
func (b *positionBook) apply(r *kgo.Record) error {
	source, run := splitPositionKey(r.Key)
	if source == greetingKey {
		b.greetings.apply(r)
		return nil
	}
	all := b.positions[source]
	if i := slices.IndexFunc(all, func(at position) bool { return at.run == run }); i >= 0 {
		if all[i].written > r.Offset {
			return nil
		}
		all = slices.Delete(all, i, i+1)
	}
	if r.Value != nil {
		at, ok := decodePosition(r.Value, run)
		if !ok { // a guess would send records twice, or skip them
			return fmt.Errorf("offset %d of upstream topic %q is not a position that this version of Skerry can read",
				r.Offset, r.Topic)
		}
		at.written = r.Offset
		all = append(all, at)
	}
	if b.positions[source] = all; len(all) == 0 {
		delete(b.positions, source)
	}
	return nil
}

// skip passes records that were just written, and reports false if another writer's lie before or among them.
func (b *positionBook) skip(records []*kgo.Record, transactional bool) bool {
	first, last := records[0].Offset, records[len(records)-1].Offset
	follows := first == b.next || transactional && b.marker > 0 && b.next == b.marker && first == b.next+1
	if !follows || last-first != int64(len(records)-1) {
		return false
	}
	b.next, b.marker = last+1, last+1
	return true
}

// read brings the copy up to date. It waits for any transaction that is open in the topic.
func (b *positionBook) read(ctx context.Context, u *upstream, topic kadm.TopicDetail) error {
	if !may(topic, kadm.OpRead) { // said now, and not at the first reboot with nobody there
		return lacksRight(kadm.OpRead, topic.Topic)
	}
	start, end, err := u.bounds(ctx, topic.Topic, 0)
	if err != nil {
		return err
	}
	// An upstream that has lost records has a new leader epoch, however long the topic is by now.
	sameLog := b.topic.ID == topic.ID && b.topic.Partitions[0].LeaderEpoch == topic.Partitions[0].LeaderEpoch
	if b.positions == nil || !sameLog || b.next > end {
		if err := u.checkCompacted(ctx, topic.Topic); err != nil {
			return err
		}
		*b = positionBook{positions: map[string][]position{}}
	}
	b.topic = topic
	for b.next = max(b.next, start); b.next < end; {
		if err := b.fetch(ctx, u, fetchWait); err != nil {
			return err
		}
	}
	return nil
}

// catchUp reads what has been committed since, and waits for nothing.
func (b *positionBook) catchUp(ctx context.Context, u *upstream) error {
	for before := int64(-1); b.next > before; {
		before = b.next
		if err := b.fetch(ctx, u, 0); err != nil {
			return err
		}
	}
	return nil
}

func (b *positionBook) fetch(ctx context.Context, u *upstream, wait time.Duration) error {
	request := rawfetch.Request{Topic: b.topic, Offset: b.next, MaxBytes: fetchBytes, MaxWait: wait}
	records, next, err := rawfetch.Committed(ctx, u.Client, request)
	if err != nil {
		return fmt.Errorf("reading upstream topic %q: %w", b.topic.Topic, err)
	}
	for _, r := range records {
		if err := b.apply(r); err != nil {
			return err
		}
		u.clock.note(r)
	}
	// An empty answer is no gap, as compaction keeps a log's last batch. The upstream may be waiting for its own bucket.
	b.next = max(b.next, next)
	return nil
}

// bounds returns a partition's start and its high watermark.
func (u *upstream) bounds(ctx context.Context, topic string, partition int32) (start, end int64, err error) {
	admin := kadm.NewClient(u.Client)
	if start, err = listOffset(ctx, admin.ListStartOffsets, topic, partition); err == nil {
		end, err = listOffset(ctx, admin.ListEndOffsets, topic, partition)
	}
	return start, end, err
}

type lister func(context.Context, ...string) (kadm.ListedOffsets, error)

func listOffset(ctx context.Context, list lister, topic string, partition int32) (int64, error) {
	for {
		listed, err := list(ctx, topic)
		if err != nil {
			return 0, err
		}
		found, ok := listed.Lookup(topic, partition)
		if ok && !kerr.IsRetriable(found.Err) {
			return found.Offset, found.Err
		}
		if err := retry.Sleep(ctx, metadataRetry); err != nil { // a new topic has no leader at first
			return 0, err
		}
	}
}

// checkCompacted refuses a topic from which positions would expire, if the user may see its settings.
func (u *upstream) checkCompacted(ctx context.Context, topic string) error {
	keeps, err := u.retention(ctx, topic)
	if err == nil && keeps.deletes {
		return topicErrorf("upstream topic %q must have cleanup.policy=compact, "+
			"or positions would expire and records be sent twice", topic)
	}
	return err
}
