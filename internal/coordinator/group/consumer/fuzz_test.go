package consumer

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/coordinator/group/classic"
	"skerry/internal/testkit/fuzztest"
)

func FuzzConsumerRecord(f *testing.F) {
	some := partitions(appendTopic(nil, topicID{1}, []int32{0, 1}))
	old := &classicProfile{60_000, []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: []byte("m")}}}
	fuzztest.Records(f, Decode,
		Record{"g", generationKey, "", &generation{2, 7}},
		Record{
			"g", profileKey, "a", &profile{clientID: "c", topics: []string{"t"}, instanceID: new("i"), classic: old},
		},
		Record{"g", targetEpochKey, "", &targetEpoch{2, 1000}},
		Record{"g", targetKey, "a", &some},
		Record{
			"g", progressKey, "a",
			&progress{epoch: 2, phase: revoking, assigned: some.givenAt(2), revoking: some.givenAt(1)},
		},
		Record{"g", matchedKey, "t.*", &matched{[]string{"t"}, 3, 1000}},
		Record{"g", profileKey, "a", nil},
	)
}

// FuzzEmbedded checks that the count, made before decoding, bounds what a classic consumer's bytes decode to.
func FuzzEmbedded(f *testing.F) {
	owned := []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "t", Partitions: []int32{0, 1}}}
	f.Add((&kmsg.ConsumerMemberMetadata{
		Version: 3, Topics: []string{"t"}, OwnedPartitions: owned, Rack: new("r"),
	}).AppendTo(nil))
	f.Add((&kmsg.ConsumerMemberAssignment{
		Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: []int32{0}}},
	}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		limit := min(len(data)/2, classic.MaxListEntries)
		if s, ok := readSubscription(data); ok && len(s.Topics)+len(s.OwnedPartitions) > limit {
			t.Errorf("%d bytes gave %d topics and %d owned", len(data), len(s.Topics), len(s.OwnedPartitions))
		}
		if a, ok := readAssignment(data); ok && len(a.Topics) > limit {
			t.Errorf("%d bytes gave %d assigned topics", len(data), len(a.Topics))
		}
	})
}
