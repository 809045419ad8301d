package doctor

import (
	"regexp"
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

func TestAdviceOnAFullDiskIsToLowerRetentionOnlyIfThatFreesSomething(t *testing.T) {
	for name, c := range map[string]struct {
		held   int64
		damage *health.Damage
		want   string
	}{
		"nothing is held":     {want: "lower their retention|Lower retention"},
		"a little is held":    {held: 4 << 20, want: "lower their retention|Lower retention"},
		"most is held":        {held: 70 << 20, want: "frees none of the 70 MiB"},
		"retention is paused": {damage: &health.Damage{CatalogInDoubt: true}, want: "paused"},
	} {
		f := Facts{Report: &health.Report{Topics: new(health.Topics), Damage: c.damage}}
		f.Disk.Usage, f.Disk.Space = &health.DiskUsage{Full: true}, &health.Space{TotalBytes: 100 << 20}
		f.Survey.Topics = []health.Topic{{
			Name: "t", Load: health.Load{LocalBytes: 80 << 20},
			HeldBytes: c.held, Held: health.Held{health.HeldForForwarding: c.held},
		}}
		for _, finding := range []health.Finding{fullDisk(&f)[0], fillingDisk(&f)[0]} {
			if !regexp.MustCompile(c.want).MatchString(finding.Advice) {
				t.Errorf("%s: %s advises: %s", name, finding.Rule, finding.Advice)
			}
		}
	}
}
