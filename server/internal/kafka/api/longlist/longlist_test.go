package longlist_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
	"skerry/server/internal/kafka/api/longlist"
)

var roomy = longlist.Limits{Memory: 1 << 30, Encoded: 1 << 30}

func TestAListIsTheFrameOfTheWholeResponse(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, version := range []int16{0, 4} {
		for _, count := range []int{0, 1, 126, 127, 128, 60_000} {
			whole := &kmsg.DescribeConfigsResponse{Version: version}
			for range count {
				entry := kmsg.DescribeConfigsResponseResource{ResourceName: fmt.Sprint(random.Uint64())}
				whole.Resources = append(whole.Resources, entry)
			}
			list := longlist.New(&kmsg.DescribeConfigsResponse{Version: version}, roomy)
			for part := range slices.Chunk(whole.Resources, 1+random.IntN(300)) {
				list.Add(&kmsg.DescribeConfigsResponse{Resources: part}, len(part))
			}
			frame, err := list.Frame(7)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := io.ReadAll(frame); err != nil || !bytes.Equal(got, protocol.AppendResponse(nil, 7, whole)) {
				t.Errorf("version %d, %d entries: the frames differ (%v)", version, count, err)
			}
		}
	}
}

func TestEitherLimitFillsAList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for limit, name := range map[int]func() string{
		1 << 20:  func() string { return fmt.Sprint(random.Uint64()) },
		16 << 20: func() string { return strings.Repeat("x", 1000) },
	} {
		list := longlist.New(new(kmsg.DescribeConfigsResponse), longlist.Limits{Memory: 1 << 20, Encoded: 16 << 20})
		added := 0
		for ; !list.Full(); added += len(name()) {
			entries := []kmsg.DescribeConfigsResponseResource{{ResourceName: name()}}
			list.Add(&kmsg.DescribeConfigsResponse{Resources: entries}, 1)
		}
		if added < limit*9/10 || added > 2*limit || list.Memory() > 9<<17 {
			t.Errorf("it was full after %d bytes, in %d of memory; want about %d", added, list.Memory(), limit)
		}
	}
}
