package health

import "fmt"

// stallSeconds is how long compaction may fail before it is a finding, since an uplink often drops for less.
const stallSeconds = 5 * 60

// StalledCompaction is the partitions whose compaction fails, or lacks room.
type StalledCompaction struct {
	Partitions int               `json:"partitions"`
	Longest    []CompactionStall `json:"longest"` // at most Listed, the longest stalled first
}

// CompactionStall is one of them.
type CompactionStall struct {
	Topic          string  `json:"topic"`
	Partition      int32   `json:"partition"`
	StalledSeconds float64 `json:"stalled_seconds"`
	Problem        string  `json:"problem"`
}

func stalledCompaction(f *Facts) []Finding {
	c := f.StalledCompaction
	if c == nil || len(c.Longest) == 0 || c.Longest[0].StalledSeconds < stallSeconds {
		return nil
	}
	finding := Finding{
		Rule: "compaction-stalled", Subject: c.Longest[0].Topic, Severity: Warning,
		What: "Compaction is stalled in " + Count(c.Partitions, "partition"),
		Advice: "Mend the cause above; if it is room, free the volume. Compaction goes on by itself. " +
			"Until then, superseded records stay, and the partition only grows.",
	}
	for _, s := range c.Longest {
		finding.Evidence = append(finding.Evidence,
			fmt.Sprintf("Partition %d of %s, for %s: %s.", s.Partition, quote(s.Topic), Seconds(s.StalledSeconds), s.Problem))
	}
	return []Finding{finding}
}
