package forward

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/internal/broker/committed"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/protocol"
	"skerry/storage"
)

// RefusedTopic is the local topic that keeps the records which no upstream would take.
const RefusedTopic = "__skerry_refused"

// The headers that such a record gains, after those of its origin.
const (
	routeHeader     = "skerry-forward"
	reasonHeader    = "skerry-reason"
	copyHeaderCount = 2
)

// wholeBatchReason ends the reason of a record that was too large to be taken out of its batch.
const wholeBatchReason = "so the value here is its whole batch"

// A place is a partition as one section forwards it.
type place struct {
	route, topic string
	partition    int32
}

// A refusedCopy is a record of RefusedTopic. It is not valid if somebody else produced it there.
type refusedCopy struct {
	place
	offset int64
	reason string
	valid  bool
	record protocol.Record
}

func newCopy(r *kgo.Record, route, reason string) protocol.Batch {
	copied := protocol.Record{Key: r.Key, Value: r.Value}
	add := func(key string, value []byte) {
		copied.Headers = append(copied.Headers, protocol.RecordHeader{Key: []byte(key), Value: value})
	}
	for _, h := range r.Headers {
		add(h.Key, h.Value)
	}
	add(routeHeader, []byte(route))
	add(reasonHeader, []byte(reason))
	return protocol.NewBatch(r.Timestamp.UnixMilli(), copied)
}

func readCopy(r protocol.Record) refusedCopy {
	c := refusedCopy{record: r}
	keys := [...]string{siteHeader, topicHeader, partitionHeader, offsetHeader, routeHeader, reasonHeader}
	var values [len(keys)]string
	if len(r.Headers) < len(keys) {
		return c
	}
	for i, h := range r.Headers[len(r.Headers)-len(keys):] {
		if values[i] = string(h.Value); string(h.Key) != keys[i] {
			return c
		}
	}
	partition, badPartition := strconv.ParseUint(values[2], 10, 31)
	offset, badOffset := strconv.ParseInt(values[3], 10, 64)
	c.place, c.offset, c.reason = place{values[4], values[1], int32(partition)}, offset, values[5]
	c.valid = badPartition == nil && badOffset == nil
	return c
}

func (c refusedCopy) isWholeBatch() bool { return strings.HasSuffix(c.reason, wholeBatchReason) }

func (c refusedCopy) isSameAs(r protocol.Record) bool {
	return c.record.Timestamp == r.Timestamp && bytes.Equal(c.record.Key, r.Key) && bytes.Equal(c.record.Value, r.Value)
}

// original is the record as it would have arrived.
func (c refusedCopy) original() *kgo.Record {
	headers := copyHeaders(c.record, 0)
	return &kgo.Record{
		Key: c.record.Key, Value: c.record.Value, Timestamp: time.UnixMilli(c.record.Timestamp),
		Headers: headers[:len(headers)-copyHeaderCount],
	}
}

// A refusedStore reads and writes the local topic of refused records. It is safe for concurrent use.
type refusedStore struct {
	catalog *catalog.Catalog
	store   *storage.Store
	// write appends as the broker, and returns the commit to wait for.
	write func(topic *catalog.Topic, partition int32, batch protocol.Batch) (storage.Seq, error)
	// maxBytes bounds the memory for reading one copy.
	maxBytes int
}

// eachRefused visits the valid copies, whose records are good only during the visit.
// If the topic cannot be read, the rest of an answer is still worth giving.
func (s *refusedStore) eachRefused(visit func(refusedCopy)) {
	log := s.refusedLog()
	if log == nil {
		return
	}
	bounds := log.Bounds()
	_, _ = committed.Each(context.Background(), log, bounds.Start, bounds.Stable, s.maxBytes,
		func(r protocol.Record, _ bool) bool {
			if c := readCopy(r); c.valid {
				visit(c)
			}
			return true
		})
}

// appendRefused stores a copy durably. One whose source stays out of the bucket keeps the topic out of it too.
func (s *refusedStore) appendRefused(batch protocol.Batch, localOnly bool) error {
	ctx := context.Background() // only the disk is waited for
	errs := s.catalog.Edit(ctx, catalog.Commit, 1, func(d *catalog.Draft, _ int) (err error) {
		topic := s.catalog.Topic(RefusedTopic)
		own := settings.Values{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
		if topic != nil {
			maps.Copy(own, topic.Settings)
		}
		if localOnly {
			own["remote.storage.enable"] = "false"
		}
		switch {
		case topic == nil:
			_, err = d.Create(RefusedTopic, 1, own)
		case localOnly && !topic.Log.LocalOnly:
			err = d.SetTopicSettings(topic, own)
		}
		return err
	})
	topic := s.catalog.Topic(RefusedTopic)
	if topic == nil || errs[0] != nil {
		return cmp.Or(errs[0], errors.New(RefusedTopic+" has just been deleted"))
	}
	seq, err := s.write(topic, 0, batch)
	if err != nil {
		return err
	}
	return s.store.Wait(ctx, seq)
}

// refusedLog returns nil if nothing has been set aside yet.
func (s *refusedStore) refusedLog() *storage.Log { return s.catalog.Topic(RefusedTopic).Partition(0) }

// setAsideIn returns the offsets in a range of a partition that have a copy.
func (s *refusedStore) setAsideIn(where place, first, last int64) map[int64]bool {
	aside := map[int64]bool{}
	s.eachRefused(func(c refusedCopy) {
		if c.place == where && first <= c.offset && c.offset <= last {
			aside[c.offset] = true
		}
	})
	return aside
}

// whyRefused returns the reason for which a record was set aside, if it has a copy.
func (s *refusedStore) whyRefused(where place, offset int64) (reason string, refused bool) {
	s.eachRefused(func(c refusedCopy) {
		if c.place == where && c.offset == offset {
			reason, refused = c.reason, true
		}
	})
	return reason, refused
}

// trim durably deletes the copies before an offset.
func (s *refusedStore) trim(ctx context.Context, log *storage.Log, start int64) error {
	var change storage.Change
	change.Trim(log, start)
	seq, err := s.store.Apply(&change)
	if err != nil {
		return err
	}
	return s.store.Wait(context.WithoutCancel(ctx), seq)
}
