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

// convert copies a record, whose bytes are about to be reused, and adds its origin. The caller sets its partition.
func (r *route) convert(src *source, record protocol.Record) *kgo.Record {
	return &kgo.Record{
		Topic: src.topic.upstream, Timestamp: time.UnixMilli(record.Timestamp),
		Key: slices.Clone(record.Key), Value: slices.Clone(record.Value),
		Headers: append(copyHeaders(record, originHeaders),
			kgo.RecordHeader{Key: siteHeader, Value: []byte(r.f.Site)},
			kgo.RecordHeader{Key: topicHeader, Value: []byte(src.topic.name)},
			kgo.RecordHeader{Key: partitionHeader, Value: strconv.AppendInt(nil, int64(src.partition), 10)},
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
func (r *route) originOf(src *source, record *kgo.Record) (offset int64, ours bool) {
	if len(record.Headers) < originHeaders {
		return 0, false
	}
	origin := record.Headers[len(record.Headers)-originHeaders:]
	offset, err := strconv.ParseInt(string(origin[3].Value), 10, 64)
	return offset, err == nil && origin[0].Key == siteHeader && string(origin[0].Value) == r.f.Site &&
		string(origin[1].Value) == src.topic.name && string(origin[2].Value) == strconv.Itoa(int(src.partition))
}
