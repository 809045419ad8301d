package doctor

import (
	"testing"

	"skerry/internal/health"
)

func TestCompactionThatStaysStalledIsAFinding(t *testing.T) {
	after := func(seconds float64) *Facts {
		stall := health.CompactionStall{
			Topic: "state", Partition: 3, StalledSeconds: seconds, Problem: "input/output error",
		}
		return &Facts{
			Report: &health.Report{
				StalledCompaction: &health.StalledCompaction{Partitions: 7, Longest: []health.CompactionStall{stall}},
			},
		}
	}
	expect(t, after(60), "")
	expect(t, after(1200), "warning compaction-stalled", "7 partitions", `3 of "state", for 20 min: input/output error`)
}
