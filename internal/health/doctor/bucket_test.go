package doctor

import (
	"fmt"
	"testing"

	"skerry/internal/health"
)

func TestTieringFindings(t *testing.T) {
	for name, c := range map[string]struct {
		state health.Tiering
		want  string
	}{
		"up to date":          {health.Tiering{UpToDate: true}, ""},
		"within the interval": {health.Tiering{UploadIntervalSeconds: 3600, BacklogSeconds: 3500}, ""},
		"a brief outage": {
			health.Tiering{Problem: "no route", ProblemSeconds: 30, BacklogSeconds: 330}, "notice upload-stalled",
		},
		"a long outage": {health.Tiering{Problem: "no route", ProblemSeconds: 700}, "warning upload-stalled"},
		"after a reboot": {
			health.Tiering{Problem: "no route", ProblemSeconds: 5, BacklogSeconds: 86400}, "warning upload-stalled",
		},
		"wrong keys": {health.Tiering{Problem: "denied", Permanent: true}, "warning upload-stalled"},
		"fenced":     {health.Tiering{Problem: "fenced", Fenced: true}, "critical bucket-fenced"},
		"draining": {
			health.Tiering{BacklogSeconds: 86400, SecondsUntilDrained: new(60.0)}, "notice upload-draining",
		},
		"too thin a link": {health.Tiering{BacklogSeconds: 86400}, "warning upload-behind"},
		"a follower": {
			health.Tiering{ReadOnly: true, Problem: "denied", Permanent: true}, "warning bucket-unreadable",
		},
	} {
		got := ""
		for _, finding := range stalledUpload(&Facts{Report: &health.Report{Tiering: &c.state}}) {
			got += fmt.Sprint(finding.Severity, " ", finding.Rule)
			if len(finding.Evidence) == 0 || finding.Advice == "" {
				t.Errorf("%s: %+v does not explain itself", name, finding)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q; want %q", name, got, c.want)
		}
	}
}
