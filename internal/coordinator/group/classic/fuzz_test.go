package classic

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/testkit/fuzztest"
)

func FuzzClassicRecord(f *testing.F) {
	fuzztest.Records(f, Decode, Record{Group: "g"}, Record{Group: "g", Value: &kmsg.GroupMetadataValue{
		Version: valueVersion, ProtocolType: "consumer", Protocol: new("range"), Leader: new("a"),
		Members: []kmsg.GroupMetadataValueMember{
			{MemberID: "a", InstanceID: new("i"), Subscription: []byte("s"), Assignment: []byte("a")},
		},
	}})
}
