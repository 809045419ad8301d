package forward

import (
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"skerry/protocol"
)

// The headers that say where a forwarded record came from.
const (
	siteHeader      = "skerry-site"
	topicHeader     = "skerry-topic"
	partitionHeader = "skerry-partition"
	offsetHeader    = "skerry-offset"
)

func (r *route) passes(record protocol.Record) bool {
	if r.Filter.Key == "" {
		return true
	}
	value, ok := lastHeader(record, r.Filter.Key)
	return ok && slices.Contains(r.Filter.Values, value)
}

func lastHeader(r protocol.Record, name string) (value string, ok bool) {
	for _, h := range slices.Backward(r.Headers) {
		if string(h.Key) == name {
			return string(h.Value), true
		}
	}
	return "", false
}

// convert copies a record, whose bytes are about to be reused, and adds its origin.
func (s *session) convert(src *source, r protocol.Record) *kgo.Record {
	headers := make([]kgo.RecordHeader, 0, len(r.Headers)+4)
	for _, h := range r.Headers {
		headers = append(headers, kgo.RecordHeader{Key: string(h.Key), Value: slices.Clone(h.Value)})
	}
	return &kgo.Record{
		Topic: src.topic.upstream, Partition: src.cursor.Partition, Timestamp: time.UnixMilli(r.Timestamp),
		Key: slices.Clone(r.Key), Value: slices.Clone(r.Value), Headers: s.appendOrigin(headers, src, r.Offset),
	}
}

func (s *session) appendOrigin(headers []kgo.RecordHeader, src *source, offset int64) []kgo.RecordHeader {
	return append(headers,
		kgo.RecordHeader{Key: siteHeader, Value: []byte(s.f.Site)},
		kgo.RecordHeader{Key: topicHeader, Value: []byte(src.topic.name)},
		kgo.RecordHeader{Key: partitionHeader, Value: strconv.AppendInt(nil, int64(src.partition), 10)},
		kgo.RecordHeader{Key: offsetHeader, Value: strconv.AppendInt(nil, offset, 10)},
	)
}
