package consumer

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func unhex(t *testing.T, text string) []byte {
	t.Helper()
	decoded, err := hex.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

// The values are as Apache Kafka 4.4 wrote them.
func TestRecordsAreInKafkasFormat(t *testing.T) {
	const id, metadata = "1bcaaa7e78934cada67ae7dea6f75158", "00010000000100026474ffffffff000000010002647400000000"
	of := func(indexes ...int32) partitions { return appendTopic(nil, topicID(unhex(t, id)), indexes) }
	modern := profile{
		clientID: "c", clientHost: "/127.0.0.1", topics: []string{"dt", "no"}, rebalanceTimeoutMillis: 60_000,
		assignor: new("range"),
	}
	old := modern
	old.instanceID, old.topics = new("i"), []string{"dt"}
	old.classic = &classicProfile{
		60_000, []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: unhex(t, metadata)}},
	}
	for _, c := range []struct {
		key, value string
		want       value
	}{
		{"0003000167", "000000000002010008e07018aa26d9ea54", &generation{2, -2274290692746778028}},
		{"0003000167", "00000000000300", &generation{epoch: 3}},
		{"0005000167000161", "0000000002630b2f3132372e302e302e3103036474036e6f010000ea600672616e676501000100", &modern},
		{
			"0005000167000161",
			"000002690002630b2f3132372e302e302e3102036474010000ea600672616e6765010029010000ea60020672616e67651b" +
				metadata + "0000", &old,
		},
		{"0006000167", "000000000002010008000001a2adc2bbfc", &targetEpoch{2, 1798211550204}},
		{"0007000167000161", "000002" + id + "05000000000000000100000002000000030000", new(of(0, 1, 2, 3))},
		{
			"0008000167000161",
			"000000000002000000020102" + id + "03000000000000000101000903000000020000000202" + id +
				"03000000020000000301000903000000020000000200",
			&progress{
				epoch: 2, previousEpoch: 2, phase: revoking, assigned: of(0, 1).givenAt(2),
				revoking: of(2, 3).givenAt(2),
			},
		},
		{
			"00100001670002642e", "0000020364740000000000001089000001a2adc2fe6a00",
			&matched{[]string{"dt"}, 4233, 1798211567210},
		},
	} {
		key, value := unhex(t, c.key), unhex(t, c.value)
		r, err := Decode(key, value)
		if err != nil || r.Group != "g" || !reflect.DeepEqual(r.value, c.want) {
			t.Errorf("%s: got %+v (error: %v), want %+v", c.key, r.value, err, c.want)
		}
		if gotKey, gotValue := r.Encode(); !bytes.Equal(gotKey, key) || !bytes.Equal(gotValue, value) {
			t.Errorf("encoded as %x %x, want %x %x", gotKey, gotValue, key, value)
		}
		for n := range value {
			if _, err := Decode(key, slices.Clip(value[:n])); err == nil {
				t.Errorf("%s: the first %d bytes of its value were accepted", c.key, n)
			}
		}
	}
}
