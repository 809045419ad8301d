package server_test

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

// A listing is what a broker has stored, as its clients see it. Fixtures keep
// these as text, so the wording cannot change, and a new line must be absent for an old fixture.
type listing struct {
	*operator
	lines []string
}

func (l *listing) addf(format string, args ...any) {
	l.lines = append(l.lines, fmt.Sprintf(format, args...))
}

func (l *listing) ok(code int16) {
	l.t.Helper()
	l.must(kerr.ErrorForCode(code))
}

// list returns the given parts.
func (o *operator) list(parts ...func(*listing)) string {
	l := &listing{operator: o}
	for _, part := range parts {
		part(l)
	}
	return strings.Join(l.lines, "\n") + "\n"
}

var (
	wholeSite = []func(*listing){
		(*listing).cluster, (*listing).access, (*listing).groups, (*listing).transactions, (*listing).damage,
		(*listing).topics,
	}
	wholeOffice = []func(*listing){(*listing).groups, (*listing).topics}
)

func sortedBy[T any](all []T, key func(T) string) []T {
	return slices.SortedFunc(slices.Values(all), func(a, b T) int { return cmp.Compare(key(a), key(b)) })
}

func textOr(text *string, otherwise string) string { return *cmp.Or(text, &otherwise) }

func instant(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339Nano) }

// ownSettings leaves out the defaults, which a later version may add to.
func (l *listing) ownSettings(kind kmsg.ConfigResourceType, name string, source kmsg.ConfigSource) (own []string) {
	described := l.describeConfigs(4, kind, name)
	l.ok(described.ErrorCode)
	for _, c := range described.Configs {
		if c.Source == source {
			own = append(own, c.Name+"="+textOr(c.Value, ""))
		}
	}
	return slices.Sorted(slices.Values(own))
}

func (l *listing) topics() {
	all := request[*kmsg.MetadataResponse](l.operator, 13, &kmsg.MetadataRequest{}).Topics
	for _, topic := range sortedBy(all, func(t kmsg.MetadataResponseTopic) string { return *t.Topic }) {
		if topic.IsInternal {
			continue
		}
		name := *topic.Topic
		l.addf("\ntopic %s %s %v", name, base64.RawURLEncoding.EncodeToString(topic.TopicID[:]),
			l.ownSettings(kmsg.ConfigResourceTypeTopic, name, kmsg.ConfigSourceDynamicTopicConfig))
		for _, p := range topic.Partitions {
			l.partition(name, p.Partition, p.LeaderEpoch)
		}
	}
}

func (o *operator) seek(topic string, partition int32, isolation int8, timestamp int64) int64 {
	o.t.Helper()
	found := request[*kmsg.ListOffsetsResponse](o, 11, &kmsg.ListOffsetsRequest{ReplicaID: -1,
		IsolationLevel: isolation, TimeoutMillis: 60_000, Topics: []kmsg.ListOffsetsRequestTopic{
			{
				Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
					{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp},
				},
			},
		}}).Topics[0].Partitions[0]
	o.must(kerr.ErrorForCode(found.ErrorCode))
	return found.Offset
}

// readAll returns a partition's batches, and by first offset the producers of those that read_committed is told to
// skip.
func (o *operator) readAll(topic string, partition int32) (batches []protocol.Batch, aborted map[int64]int64) {
	aborted = map[int64]int64{}
	next := o.seek(topic, partition, 0, -2)
	stable := o.seek(topic, partition, 1, -1)
	end := o.seek(topic, partition, 0, -1)
	for deadline := time.Now().Add(2 * time.Minute); next < end; {
		req := fetchFrom(topic, next)
		req.Topics[0].Partitions[0].Partition, req.MaxWaitMillis = partition, 1000
		if next < stable {
			req.IsolationLevel = 1
		}
		p := o.fetch(req)[0]
		if p.ErrorCode != 0 || time.Now().After(deadline) {
			o.t.Fatalf("cannot read offset %d of %s: %v", next, topic, kerr.ErrorForCode(p.ErrorCode))
		}
		for rest := protocol.Batch(p.RecordBatches); len(rest) > 0; rest = rest[rest.Size():] {
			batches, next = append(batches, rest[:rest.Size()]), rest.LastOffset()+1
		}
		for _, a := range p.AbortedTransactions {
			aborted[a.FirstOffset] = a.ProducerID
		}
	}
	return batches, aborted
}

func (l *listing) partition(topic string, partition, epoch int32) {
	l.addf("  partition %d: starts at %d, stable to %d, ends at %d",
		partition, l.seek(topic, partition, 0, -2), l.seek(topic, partition, 1, -1), l.seek(topic, partition, 0, -1))
	batches, aborted := l.readAll(topic, partition)
	epochs := map[int32]bool{epoch: true}
	for _, b := range batches {
		epochs[b.LeaderEpoch()] = true
		if commit, _, isMarker := b.Marker(); isMarker { // a restore dates its own
			l.addf("    %d: %s producer %x",
				b.BaseOffset(), map[bool]string{true: "commit of", false: "abort of"}[commit], b.ProducerID())
			continue
		}
		l.batch(b, l.seek(topic, partition, 0, max(b.MaxTimestamp(), 0)))
		if producer, is := aborted[b.BaseOffset()]; is {
			l.addf("      read_committed skips producer %x from here", producer)
		}
	}
	for _, e := range slices.Sorted(maps.Keys(epochs)) {
		found := request[*kmsg.OffsetForLeaderEpochResponse](l.operator, 4,
			&kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
				{
					Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
						{Partition: partition, CurrentLeaderEpoch: -1, LeaderEpoch: e},
					},
				},
			}}).Topics[0].Partitions[0]
		l.addf("    leader epoch %d ends at %d", e, found.EndOffset)
	}
}

// batch gives a digest of all its bytes, and the start of each record.
func (l *listing) batch(b protocol.Batch, foundByTime int64) {
	producer := ""
	if b.ProducerID() >= 0 {
		producer = fmt.Sprintf(", producer %x epoch %d sequence %d",
			b.ProducerID(), b.ProducerEpoch(), b.BaseSequence())
	}
	l.addf("    %d to %d: %d bytes, sha256 %.6x, codec %d%s, its time finds %d",
		b.BaseOffset(), b.LastOffset(), len(b), sha256.Sum256(b), b.Codec(), producer, foundByTime)
	shown := func(field []byte) string {
		if field == nil {
			return "null"
		}
		return fmt.Sprintf("%.70q", bytes.TrimRight(field, " "))
	}
	l.must(b.Records(func(r protocol.Record) bool {
		headers := ""
		for _, h := range r.Headers {
			headers += fmt.Sprintf(" %s=%s", h.Key, shown(h.Value))
		}
		l.addf("      %d %s %s %s%s", r.Offset, instant(r.Timestamp), shown(r.Key), shown(r.Value), headers)
		return true
	}))
}

func (l *listing) damage() {
	if d := l.damageReport().Damage; d != nil {
		l.addf("\ndamage: %d repairs, %d losses, %d lost offsets", d.Repairs, d.Losses, d.LostOffsets)
		for _, i := range d.Incidents {
			l.addf("  %s %s of %q, lost %v, kept in %s", instant(i.Time.UnixMilli()), i.File, i.Topic, i.Lost, i.Kept)
		}
	}
}
