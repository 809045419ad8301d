package consumer

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/coordinator/group/classic"
)

// What a classic consumer sends is opaque bytes to the checks on a request, so
// its lists are counted here before any memory is given to them.

// readSubscription reads a classic consumer's metadata.
func readSubscription(metadata []byte) (subscription kmsg.ConsumerMemberMetadata, ok bool) {
	r := kbin.Reader{Src: metadata}
	version, entries := r.Int16(), int(r.ArrayLen())
	for range entries {
		r.Span(int(r.Int16()))
	}
	r.NullableBytes()
	if version >= 1 {
		entries = max(entries, 0) + countPartitionList(&r)
	}
	ok = r.Ok() && version >= 0 && entries <= classic.MaxListEntries && subscription.ReadFrom(metadata) == nil
	return subscription, ok
}

// readAssignment reads what a classic leader gave a member, which may be nothing.
func readAssignment(given []byte) (assignment kmsg.ConsumerMemberAssignment, ok bool) {
	r := kbin.Reader{Src: given}
	r.Int16()
	ok = len(given) == 0 ||
		countPartitionList(&r) <= classic.MaxListEntries && r.Ok() && assignment.ReadFrom(given) == nil
	return assignment, ok
}

// countPartitionList counts both the topics and their partitions.
func countPartitionList(r *kbin.Reader) (entries int) {
	for range r.ArrayLen() {
		r.Span(int(r.Int16()))
		partitions := int(max(r.ArrayLen(), 0))
		r.Span(4 * partitions)
		entries += 1 + partitions
	}
	return entries
}
