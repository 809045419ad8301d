package health

import (
	"slices"
	"testing"
)

func TestASurveyThatTimesOutIsAFinding(t *testing.T) {
	for _, late := range []bool{false, true} {
		findings := Diagnose(&Facts{Report: &Report{}, SurveyLate: late})
		warns := func(f Finding) bool { return f.Rule == "not-examined" && f.Severity == Warning }
		if slices.ContainsFunc(findings, warns) != late {
			t.Errorf("with a late survey %v, got %+v", late, findings)
		}
	}
}
