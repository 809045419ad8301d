package doctor

import (
	"strings"
	"testing"

	"skerry/internal/health"
)

func TestAdviceOnAFullDiskSuitsTheLargestTopic(t *testing.T) {
	for _, compacted := range []bool{false, true} {
		f := Facts{Report: &health.Report{Topics: new(health.Topics)}}
		f.Disk.Usage, f.Disk.Space = &health.DiskUsage{Full: true}, &health.Space{TotalBytes: 100 << 20}
		f.Survey.Topics = []health.Topic{
			{Name: "small", OnlyCompacted: true}, {Name: "state", OnlyCompacted: compacted},
		}
		f.Survey.Topics[0].LocalBytes, f.Survey.Topics[1].LocalBytes = 1, 80<<20
		for _, finding := range []health.Finding{fullDisk(&f)[0], fillingDisk(&f)[0]} {
			if strings.Contains(finding.Advice, "cleanup.policy=compact,delete") != compacted {
				t.Errorf("compacted is %v, and %s advises: %s", compacted, finding.Rule, finding.Advice)
			}
		}
	}
}
