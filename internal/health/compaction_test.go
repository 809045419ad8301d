package health

import "testing"

func TestCompactionThatStaysStalledIsAFinding(t *testing.T) {
	after := func(seconds float64) *Facts {
		stall := CompactionStall{Topic: "state", Partition: 3, StalledSeconds: seconds, Problem: "input/output error"}
		return &Facts{Report: &Report{StalledCompaction: &StalledCompaction{7, []CompactionStall{stall}}}}
	}
	expect(t, after(60), "")
	expect(t, after(1200), "warning compaction-stalled", "7 partitions", `3 of "state", for 20 min: input/output error`)
}
