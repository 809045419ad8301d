package forward

import (
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/protocol"
)

// The headers that say where a forwarded record came from. They are its last, in this order.
const (
	siteHeader      = "skerry-site"
	topicHeader     = "skerry-topic"
	partitionHeader = "skerry-partition"
	offsetHeader    = "skerry-offset"
	originHeaders   = 4
)

func lastHeader(r protocol.Record, name string) (value string, ok bool) {
	for _, h := range slices.Backward(r.Headers) {
		if string(h.Key) == name {
			return string(h.Value), true
		}
	}
	return "", false
}

// A recordSource is a partition of a site's topic, as the origin headers name it.
type recordSource struct {
	site, topic string
	partition   int32
}

// convert copies a record, whose bytes are about to be reused, and adds its origin. The caller sets its partition.
func (s recordSource) convert(record protocol.Record, upstreamTopic string) *kgo.Record {
	return &kgo.Record{
		Topic: upstreamTopic, Timestamp: time.UnixMilli(record.Timestamp),
		Key: slices.Clone(record.Key), Value: slices.Clone(record.Value),
		Headers: append(copyHeaders(record, originHeaders),
			kgo.RecordHeader{Key: siteHeader, Value: []byte(s.site)},
			kgo.RecordHeader{Key: topicHeader, Value: []byte(s.topic)},
			kgo.RecordHeader{Key: partitionHeader, Value: strconv.AppendInt(nil, int64(s.partition), 10)},
			kgo.RecordHeader{Key: offsetHeader, Value: strconv.AppendInt(nil, record.Offset, 10)},
		),
	}
}

func copyHeaders(r protocol.Record, room int) []kgo.RecordHeader {
	headers := make([]kgo.RecordHeader, 0, len(r.Headers)+room)
	for _, h := range r.Headers {
		headers = append(headers, kgo.RecordHeader{Key: string(h.Key), Value: slices.Clone(h.Value)})
	}
	return headers
}

func cloneRecord(r protocol.Record) protocol.Record {
	r.Key, r.Value, r.Headers = slices.Clone(r.Key), slices.Clone(r.Value), slices.Clone(r.Headers)
	for i, h := range r.Headers {
		r.Headers[i] = protocol.RecordHeader{Key: slices.Clone(h.Key), Value: slices.Clone(h.Value)}
	}
	return r
}

// originOf returns the offset that an upstream record says it had in a source, if it is from there.
func (s recordSource) originOf(record *kgo.Record) (offset int64, ours bool) {
	if len(record.Headers) < originHeaders {
		return 0, false
	}
	origin := record.Headers[len(record.Headers)-originHeaders:]
	offset, err := strconv.ParseInt(string(origin[3].Value), 10, 64)
	return offset, err == nil && origin[0].Key == siteHeader && string(origin[0].Value) == s.site &&
		string(origin[1].Value) == s.topic && string(origin[2].Value) == strconv.Itoa(int(s.partition))
}

// originBytes is ample room for the headers that a forwarded record gains.
const originBytes = 4 << 10

// timestampHeader holds the timestamp of a record that the upstream would not accept with it.
const timestampHeader = "skerry-timestamp"
