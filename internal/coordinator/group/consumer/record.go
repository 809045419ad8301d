package consumer

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The numbers that open the keys of this package's records in
// __consumer_offsets, with Kafka's names for them. kmsg has no types for these.
const (
	generationKey  = 3  // ConsumerGroupMetadata
	profileKey     = 5  // ConsumerGroupMemberMetadata
	targetEpochKey = 6  // ConsumerGroupTargetAssignmentMetadata
	targetKey      = 7  // ConsumerGroupTargetAssignmentMember
	progressKey    = 8  // ConsumerGroupCurrentMemberAssignment
	matchedKey     = 16 // ConsumerGroupRegularExpression

	valueVersion = 0
)

// A Record sets or deletes one part of a group.
type Record struct {
	Group string
	kind  int16
	name  string // a member id or a pattern, if the kind has one
	value value  // nil deletes
}

// A value is a flexible struct of Kafka's protocol, tagged fields included.
type value interface {
	appendTo(dst []byte) []byte
	readFrom(r *reader)
}

// IsTombstone reports whether the record deletes.
func (r Record) IsTombstone() bool { return r.value == nil }

func (r Record) isNamed() bool { return r.kind != generationKey && r.kind != targetEpochKey }

// Encode returns the record in Kafka's format.
func (r Record) Encode() (key, value []byte) {
	key = kbin.AppendString(kbin.AppendInt16(nil, r.kind), r.Group)
	if r.isNamed() {
		key = kbin.AppendString(key, r.name)
	}
	if r.value != nil {
		value = r.value.appendTo(kbin.AppendInt16(nil, valueVersion))
	}
	return key, value
}

// Decode is the inverse of Encode. The result shares no memory with its input.
func Decode(key, encoded []byte) (Record, error) {
	k := kbin.Reader{Src: key}
	r := Record{kind: k.Int16()}
	v := emptyValue(r.kind)
	if v == nil {
		return Record{}, fmt.Errorf("unknown key version %d", r.kind)
	}
	r.Group = k.String()
	if r.isNamed() {
		r.name = k.String()
	}
	if !k.Ok() {
		return Record{}, errors.New("consumer group key: cut short")
	}
	if encoded == nil {
		return r, nil
	}
	in := reader{Reader: kbin.Reader{Src: encoded}}
	if version := in.Int16(); version != valueVersion {
		return Record{}, fmt.Errorf("consumer group value: unknown version %d", version)
	}
	v.readFrom(&in)
	if !in.Ok() || in.malformed {
		return Record{}, errors.New("consumer group value: malformed")
	}
	r.value = v
	return r, nil
}

func emptyValue(kind int16) value {
	switch kind {
	case generationKey:
		return new(generation)
	case profileKey:
		return new(profile)
	case targetEpochKey:
		return new(targetEpoch)
	case targetKey:
		return new(partitions)
	case progressKey:
		return new(progress)
	case matchedKey:
		return new(matched)
	}
	return nil
}

func (g *generation) appendTo(dst []byte) []byte {
	return appendNumberTag(kbin.AppendInt32(dst, g.epoch), g.hash)
}

func (g *generation) readFrom(r *reader) {
	g.epoch = r.Int32()
	r.tag(func(r *reader) { g.hash = r.Int64() })
}

func (t *targetEpoch) appendTo(dst []byte) []byte {
	return appendNumberTag(kbin.AppendInt32(dst, t.epoch), t.at)
}

func (t *targetEpoch) readFrom(r *reader) {
	t.epoch = r.Int32()
	r.tag(func(r *reader) { t.at = r.Int64() })
}

func (m *matched) appendTo(dst []byte) []byte {
	dst = appendArray(dst, m.topics, kbin.AppendCompactString)
	return appendTag(kbin.AppendInt64(kbin.AppendInt64(dst, m.version), m.at), nil)
}

func (m *matched) readFrom(r *reader) {
	m.topics, m.version, m.at = sortedSet(readArray(r, r.CompactString)), r.Int64(), r.Int64()
	r.tag(nil)
}

func (p *profile) appendTo(dst []byte) []byte {
	dst = kbin.AppendCompactNullableString(dst, p.instanceID)
	dst = kbin.AppendCompactNullableString(dst, p.rack)
	dst = kbin.AppendCompactString(dst, p.clientID)
	dst = kbin.AppendCompactString(dst, p.clientHost)
	dst = appendArray(dst, p.topics, kbin.AppendCompactString)
	dst = kbin.AppendCompactString(dst, p.pattern)
	dst = kbin.AppendInt32(dst, p.rebalanceTimeoutMillis)
	dst = kbin.AppendCompactNullableString(dst, p.assignor)
	const null, present = 0, 1
	if p.classic == nil {
		return appendTag(dst, []byte{null})
	}
	tagged := kbin.AppendInt32([]byte{present}, p.classic.sessionTimeoutMillis)
	tagged = appendArray(tagged, p.classic.protocols, func(dst []byte, p kmsg.JoinGroupRequestProtocol) []byte {
		return appendTag(kbin.AppendCompactBytes(kbin.AppendCompactString(dst, p.Name), p.Metadata), nil)
	})
	return appendTag(dst, appendTag(tagged, nil))
}

func (p *profile) readFrom(r *reader) {
	p.instanceID, p.rack = r.CompactNullableString(), r.CompactNullableString()
	p.clientID, p.clientHost = r.CompactString(), r.CompactString()
	p.topics, p.pattern = sortedSet(readArray(r, r.CompactString)), textOf(r.CompactNullableString())
	p.rebalanceTimeoutMillis, p.assignor = r.Int32(), r.CompactNullableString()
	r.tag(func(r *reader) {
		if r.Uvarint() == 0 {
			return
		}
		p.classic = &classicProfile{sessionTimeoutMillis: r.Int32()}
		p.classic.protocols = readArray(r, func() kmsg.JoinGroupRequestProtocol {
			defer r.tag(nil)
			return kmsg.JoinGroupRequestProtocol{Name: r.CompactString(), Metadata: bytes.Clone(r.CompactBytes())}
		})
		r.malformed = r.malformed || len(p.classic.protocols) == 0
	})
}

func (s *partitions) appendTo(dst []byte) []byte {
	return appendTag(appendPartitions(dst, *s, false), nil)
}

func (s *partitions) readFrom(r *reader) {
	*s = r.partitions()
	r.tag(nil)
}

func (p *progress) appendTo(dst []byte) []byte {
	dst = kbin.AppendInt8(kbin.AppendInt32(kbin.AppendInt32(dst, p.epoch), p.previousEpoch), int8(p.phase))
	return appendTag(appendPartitions(appendPartitions(dst, p.assigned, true), p.revoking, true), nil)
}

func (p *progress) readFrom(r *reader) {
	p.epoch, p.previousEpoch, p.phase = r.Int32(), r.Int32(), phase(r.Int8())
	p.assigned, p.revoking = r.partitions(), r.partitions()
	r.tag(nil)
}
