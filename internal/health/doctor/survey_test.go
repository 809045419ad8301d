package doctor

import (
	"slices"
	"testing"

	"skerry/internal/health"
)

func TestASurveyThatTimesOutIsAFinding(t *testing.T) {
	for _, late := range []bool{false, true} {
		findings := Diagnose(&Facts{Report: &health.Report{}, SurveyLate: late})
		warns := func(f health.Finding) bool { return f.Rule == "not-examined" && f.Severity == health.Warning }
		if slices.ContainsFunc(findings, warns) != late {
			t.Errorf("with a late survey %v, got %+v", late, findings)
		}
	}
}
