package simulation

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/coordinator/group"
	"skerry/internal/testkit/membucket"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage"
)

// restoreFromCopy restores a scratch box from a copy of the bucket, so that no box is fenced.
func (l *siteYear) restoreFromCopy() {
	objects := membucket.New()
	for _, object := range l.objects() {
		data, err := l.bucket.Get(l.ctx, object.Key)
		l.check("copy the bucket", err)
		l.check("copy the bucket", objects.Put(l.ctx, object.Key, data))
	}
	scratch := l.newBox(memdisk.New(l.random.Uint64()))
	defer scratch.stop()
	l.check("restore", scratch.adopt(l.ctx, objects))
	l.auditState(scratch)
	l.auditRecords(scratch)
}

// auditState compares a box's topics, offsets and transactional ids with the model.
func (l *siteYear) auditState(b *box) {
	var topics []string
	for _, topic := range b.topics.Topics() {
		if !topic.Internal {
			topics = append(topics, topic.Name)
		}
	}
	if want := slices.Sorted(maps.Keys(l.logs)); !slices.Equal(topics, want) {
		l.Fatalf("the topics are %v, want %v", topics, want)
	}
	l.auditGroups(b)
	l.auditTransactionalIDs(b)
	for _, found := range b.store.Ledger().Incidents {
		if !found.Repaired || !strings.HasSuffix(found.What, "The damage was in the bucket.") {
			l.Fatalf("the disk is said to be damaged: %+v", found)
		}
	}
}

func (l *siteYear) auditGroups(b *box) {
	maps.DeleteFunc(l.groups, func(_ string, g *expectedGroup) bool { return time.Since(g.at) > week+lateness })
	stored := map[string][]int64{}
	names := b.groups.Names()
	l.check("list idle groups", b.groups.ListIdle(l.ctx, nil, func(g kmsg.ListGroupsResponseGroup) bool {
		names = append(names, g.Group)
		return true
	}))
	for _, id := range slices.Compact(slices.Sorted(slices.Values(names))) {
		l.check("fetch offsets", b.groups.ReadOffsets(l.ctx, id, func(view group.Offsets) {
			for _, at := range view.All(id) {
				stored[id] = append(stored[id], at.Offset)
			}
		}))
	}
	for id, got := range stored {
		if expected := l.groups[id]; expected == nil || !slices.Equal(got, expected.offsets) {
			l.Fatalf("group %s has the offsets %v, want %+v", id, got, expected)
		}
	}
	for id, expected := range l.groups {
		if age := time.Since(expected.at); stored[id] == nil && age < week {
			l.Fatalf("group %s has lost its offsets after %v", id, age)
		}
	}
}

// auditTransactionalIDs asks for the oldest that must be known, the newest, and some between.
func (l *siteYear) auditTransactionalIDs(b *box) {
	for i, c := range l.checkpoints {
		if i%50 != 0 && i != len(l.checkpoints)-1 || time.Since(c.at) >= week {
			continue
		}
		records, err := b.transactions.Describe(l.ctx, []string{c.ID})
		l.check("describe a transaction", err)
		if records[0] == nil || records[0].Producer.ID != c.Producer.ID {
			l.Fatalf("after %v, the transactional id of %v is %+v", time.Since(c.at), c.Producer, records[0])
		}
	}
}

func (l *siteYear) auditRecords(b *box) {
	for topic, expected := range l.logs {
		log := b.topics.Topic(topic).Partition(0)
		bounds := log.Bounds()
		if bounds.End != expected.end || bounds.Stable != expected.end {
			l.Fatalf("%s has the bounds %+v, and should end at %d", topic, bounds, expected.end)
		}
		for len(expected.entries) > 0 && expected.entries[0].offset < bounds.Start {
			if age := time.Since(expected.entries[0].at); expected.retention == 0 || age < expected.retention {
				l.Fatalf("offset %d of %s is gone after %v", expected.entries[0].offset, topic, age)
			}
			expected.entries = expected.entries[1:]
		}
		l.compare(topic, l.read(topic, log))
	}
}

// read returns a log's records, without their times.
func (l *siteYear) read(topic string, log *storage.Log) (got []entry) {
	l.check("read "+topic, log.Scan(0, func(batch protocol.Batch) error {
		if commit, _, isMarker := batch.Marker(); isMarker {
			// Transactions never overlap, but retention or a gap may have left a marker without its record.
			if len(got) > 0 && got[len(got)-1].offset == batch.BaseOffset()-1 {
				got[len(got)-1].aborted = !commit
			}
			return nil
		}
		return batch.Records(func(r protocol.Record) bool {
			if string(r.Value) != valueAt(topic, r.Offset) {
				l.Fatalf("offset %d of %s holds %q", r.Offset, topic, r.Value)
			}
			got = append(got, entry{offset: r.Offset, key: r.Key[0]})
			return true
		})
	}))
	return got
}

// compare requires every record of the model, unless compaction has kept a later record of its key.
func (l *siteYear) compare(topic string, got []entry) {
	expected, replaced := l.logs[topic], map[byte]bool{}
	for i, want := range slices.Backward(expected.entries) {
		want.at = time.Time{}
		switch {
		case len(got) > 0 && got[len(got)-1] == want:
			got = got[:len(got)-1]
		case topic == tableTopic && replaced[want.key]:
			expected.entries = slices.Delete(expected.entries, i, i+1)
		default:
			l.Fatalf("%s lacks %+v, and has %+v up to there", topic, want, got[max(len(got)-2, 0):])
		}
		replaced[want.key] = true
	}
	if len(got) > 0 {
		l.Fatalf("%s holds records that it should not, such as %+v", topic, got[0])
	}
}
