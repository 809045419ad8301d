package share

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/coordinator/share/window"
)

// pack encodes stopped queues that have no delayed records. Those of consecutive partitions share a header:
//
//	{ topicID(16) firstPartition partitions count { window }... }...
func pack(queues []*queue) (packed []byte) {
	slices.SortFunc(queues, func(a, b *queue) int {
		return cmp.Or(bytes.Compare(a.TopicID[:], b.TopicID[:]), cmp.Compare(a.Index, b.Index))
	})
	for len(queues) > 0 {
		first, count := queues[0], int32(1)
		partitions := first.partitionsAtStart()
		for _, q := range queues[1:] {
			if q.Partition != (Partition{first.TopicID, first.Index + count}) || q.partitionsAtStart() != partitions {
				break
			}
			count++
		}
		packed = kbin.AppendUuid(packed, first.TopicID)
		for _, n := range []int32{first.Index, partitions, count} {
			packed = kbin.AppendVarint(packed, n)
		}
		for _, q := range queues[:count] {
			q.mu.LockDuringWrite()
			packed = q.window.AppendPacked(packed)
			q.mu.Unlock()
		}
		queues = queues[count:]
	}
	return bytes.Clone(packed) // without spare capacity
}

func unpack(packed []byte, visit func(Partition, state)) error {
	in := &kbin.Reader{Src: packed}
	for len(in.Src) > 0 && in.Ok() {
		p := Partition{in.Uuid(), in.Varint()}
		partitions := in.Varint()
		for count := in.Varint(); count > 0 && in.Ok(); count-- {
			visit(p, state{partitions: partitions, window: window.ReadPacked(in)})
			p.Index++
		}
	}
	return in.Complete()
}
