package share

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"skerry/internal/coordinator/share/membership"
	"skerry/internal/testkit/fuzztest"
	"skerry/internal/testkit/memdisk"
)

func TestAnAcceptedQueueIsReadBackEqual(t *testing.T) {
	type reset struct {
		group string
		start int64
	}
	fuzztest.EachSeed(t, 40, func(t *rapid.T) reset {
		return reset{fuzztest.Text(t, math.MaxInt32), fuzztest.Integer[int64](t) & math.MaxInt64}
	}, func(t *testing.T, r reset) {
		n := boot(t, memdisk.New(1))
		n.createTopic("t")
		accepted := n.AlterOffsets(t.Context(), r.group, map[Partition]int64{n.partition(): r.start}) == nil
		want(t, "accepted", accepted, r.group != "" && len(r.group) <= membership.MaxIDBytes)
		status, found := n.powerCycle().Status(r.group)
		want(t, "found after a restart", found, accepted)
		if found {
			want(t, "start", status.Queues[0].Start, r.start)
		}
	})
}
