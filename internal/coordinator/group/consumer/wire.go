package consumer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// appendTag ends a struct with its tagged field 0, or with none. No record has another.
func appendTag(dst, field []byte) []byte {
	if field == nil {
		return append(dst, 0)
	}
	return append(kbin.AppendUvarint(append(dst, 1, 0), uint32(len(field))), field...)
}

// appendNumberTag leaves out 0, the field's default.
func appendNumberTag(dst []byte, n int64) []byte {
	if n == 0 {
		return appendTag(dst, nil)
	}
	return appendTag(dst, kbin.AppendInt64(nil, n))
}

func appendArray[T any](dst []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(items))
	for _, item := range items {
		dst = appendItem(dst, item)
	}
	return dst
}

func appendPartitions(dst []byte, s partitions, withEpochs bool) []byte {
	var byTopic []partitions
	for _, inTopic := range s.byTopic() {
		byTopic = append(byTopic, inTopic)
	}
	return appendArray(dst, byTopic, func(dst []byte, inTopic partitions) []byte {
		dst = appendArray(kbin.AppendUuid(dst, inTopic[0].topic), inTopic.indexes(), kbin.AppendInt32)
		if !withEpochs {
			return appendTag(dst, nil)
		}
		return appendTag(dst,
			appendArray(nil, inTopic, func(dst []byte, p partition) []byte { return kbin.AppendInt32(dst, p.since) }))
	})
}

type reader struct {
	kbin.Reader
	malformed bool
}

// tag reads the tagged fields that end a struct, and gives field 0 to read, unless that is nil.
func (r *reader) tag(read func(*reader)) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		number := r.Uvarint()
		field := reader{Reader: kbin.Reader{Src: r.Span(int(r.Uvarint()))}}
		if number == 0 && read != nil {
			read(&field)
			r.malformed = r.malformed || field.malformed || !field.Ok()
		}
	}
}

func readArray[T any](r *reader, readItem func() T) (items []T) {
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		items = append(items, readItem())
	}
	return items
}

func (r *reader) partitions() partitions {
	return setOf(slices.Concat(readArray(r, func() []partition {
		inTopic := appendTopic(nil, r.Uuid(), readArray(r, r.Int32))
		r.tag(func(r *reader) {
			epochs := readArray(r, r.Int32)
			for i := range min(len(inTopic), len(epochs)) {
				inTopic[i].since = epochs[i]
			}
		})
		return inTopic
	})...))
}
