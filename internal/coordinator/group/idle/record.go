// Package idle has what the coordinator needs to keep groups without members on the disk: the one record that
// holds such a group, the choice of the groups that leave memory, and the times at which they may expire.
// It has no I/O, goroutines or clock, and is not safe for concurrent use.
package idle

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/catalog"
	"skerry/internal/coordinator/offsets"
	"skerry/protocol"
)

const (
	// KeyVersion opens the key of this package's records in __consumer_offsets. It is far above any of Kafka's.
	KeyVersion   = 10000
	valueVersion = 1

	// Each weightBytes of a record count as one group against the limit.
	weightBytes = 2 << 10
)

// A Record holds a whole group, in place of all its other records. It is the first of its batch.
type Record struct {
	Group   string
	Deleted bool

	Type, ProtocolType string // as ListGroups shows them
	Earliest           offsets.Earliest
	// Membership is the records of the group's protocol.
	Membership []protocol.Record
	Blocks     []Block
}

// A Block is packed offsets. They are void once no topic has that id, so deleting a topic rewrites no record.
type Block struct {
	TopicID [16]byte
	offsets.Packed
}

// Weight is what the record counts against the limit on idle groups.
func (r *Record) Weight() int {
	size := len(r.Group)
	for _, m := range r.Membership {
		size += len(m.Key) + len(m.Value)
	}
	for _, b := range r.Blocks {
		size += len(b.TopicID) + len(b.Topic) + len(b.Data)
	}
	return 1 + size/weightBytes
}

// Encode returns the record as it is stored.
func (r *Record) Encode() (key, value []byte) {
	key = kbin.AppendString(kbin.AppendInt16(nil, KeyVersion), r.Group)
	if r.Deleted {
		return key, nil
	}
	value = kbin.AppendInt16(nil, valueVersion)
	value = kbin.AppendString(kbin.AppendString(value, r.Type), r.ProtocolType)
	for _, stamp := range []int64{r.Earliest.Since, r.Earliest.CommittedAt, r.Earliest.ExpiresAt} {
		value = kbin.AppendInt64(value, stamp)
	}
	value = kbin.AppendArrayLen(value, len(r.Membership))
	for _, m := range r.Membership {
		value = kbin.AppendBytes(kbin.AppendBytes(value, m.Key), m.Value)
	}
	value = kbin.AppendArrayLen(value, len(r.Blocks))
	for _, b := range r.Blocks {
		value = kbin.AppendBytes(kbin.AppendString(kbin.AppendUuid(value, b.TopicID), b.Topic), b.Data)
	}
	return key, value
}

// IsKey reports whether a key is that of a Record.
func IsKey(key []byte) bool { return len(key) >= 2 && binary.BigEndian.Uint16(key) == KeyVersion }

// Decode is the inverse of Encode. The result's bytes share the memory of value, and its strings do not.
func Decode(key, value []byte) (*Record, error) {
	k := kbin.Reader{Src: key}
	k.Int16()
	r := &Record{Group: k.String(), Deleted: value == nil}
	if !k.Ok() {
		return nil, errors.New("idle group key: cut short")
	}
	if r.Deleted {
		return r, nil
	}
	v := kbin.Reader{Src: value}
	switch version := v.Int16(); {
	case version > valueVersion:
		return nil, fmt.Errorf("its format is %d and ours is %d, so %w", version, valueVersion, catalog.ErrNewer)
	case version != valueVersion:
		return nil, fmt.Errorf("idle group value: unknown version %d", version)
	}
	r.Type, r.ProtocolType = v.String(), v.String()
	r.Earliest = offsets.Earliest{Since: v.Int64(), CommittedAt: v.Int64(), ExpiresAt: v.Int64()}
	for n := v.ArrayLen(); n > 0 && v.Ok(); n-- {
		r.Membership = append(r.Membership, protocol.Record{Key: v.Bytes(), Value: v.Bytes()})
	}
	for n := v.ArrayLen(); n > 0 && v.Ok(); n-- {
		r.Blocks = append(r.Blocks, Block{v.Uuid(), offsets.Packed{Topic: v.String(), Data: v.Bytes()}})
	}
	if !v.Ok() {
		return nil, errors.New("idle group value: cut short")
	}
	return r, nil
}

// InBatch returns the group that a batch holds, or nil. Recovery has reported any that cannot be read.
func InBatch(batch protocol.Batch) (found *Record, err error) {
	if batch == nil || batch.IsTransactional() {
		return nil, nil
	}
	err = batch.Records(func(first protocol.Record) bool {
		if IsKey(first.Key) && first.Value != nil {
			found, _ = Decode(first.Key, first.Value)
		}
		return false
	})
	return found, err
}
