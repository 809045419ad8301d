package health

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestTieringFindings(t *testing.T) {
	for name, c := range map[string]struct {
		state Tiering
		want  string
	}{
		"up to date":          {Tiering{UpToDate: true}, ""},
		"within the interval": {Tiering{UploadIntervalSeconds: 3600, BacklogSeconds: 3500}, ""},
		"a brief outage":      {Tiering{Problem: "no route", ProblemSeconds: 30, BacklogSeconds: 330}, "notice upload-stalled"},
		"a long outage":       {Tiering{Problem: "no route", ProblemSeconds: 700}, "warning upload-stalled"},
		"after a reboot":      {Tiering{Problem: "no route", ProblemSeconds: 5, BacklogSeconds: 86400}, "warning upload-stalled"},
		"wrong keys":          {Tiering{Problem: "denied", Lasting: true}, "warning upload-stalled"},
		"fenced":              {Tiering{Problem: "fenced", Fenced: true}, "critical bucket-fenced"},
		"draining":            {Tiering{BacklogSeconds: 86400, SecondsUntilDrained: new(60.0)}, "notice upload-draining"},
		"too thin a link":     {Tiering{BacklogSeconds: 86400}, "warning upload-behind"},
		"a follower":          {Tiering{ReadOnly: true, Problem: "denied", Lasting: true}, "warning bucket-unreadable"},
	} {
		got := ""
		for _, finding := range stalledUpload(&Facts{Report: &Report{Tiering: &c.state}}) {
			if got += fmt.Sprint(finding.Severity, " ", finding.Rule); len(finding.Evidence) == 0 || finding.Advice == "" {
				t.Errorf("%s: %+v does not explain itself", name, finding)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q; want %q", name, got, c.want)
		}
	}
}

func TestDrainFollowsTheFallFromThePeak(t *testing.T) {
	var d Drain
	var got []float64
	for i, size := range []int64{500, 1000, 900, 600, 0, 300} {
		got = append(got, *cmp.Or(d.Forecast(time.Unix(int64(10*i), 0), size), new(-1.0)))
	}
	if want := []float64{-1, -1, 90, 30, -1, -1}; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}
