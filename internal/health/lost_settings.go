package health

import "fmt"

// LostSetting has gone from the configuration, and stays in force because its default would delete records.
type LostSetting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// LeftSeconds is the running time until the default applies.
	LeftSeconds float64 `json:"left_seconds"`
}

func lostSettings(f *Facts) (findings []Finding) {
	for _, s := range f.LostSettings {
		findings = append(findings, Finding{
			Rule: "retention-unset", Severity: Warning, Subject: s.Key,
			What: "The configuration no longer sets " + s.Key + ", and its default will delete old records",
			Evidence: []string{
				fmt.Sprintf("Its last value, %q, stays in force for another %s of running.", s.Value, Seconds(s.LeftSeconds)),
			},
			Advice: fmt.Sprintf("Check that the broker reads the right file. To keep the records, put %s = %q under [kafka] "+
				"and reload. If the default is meant, set the key to it.", s.Key, s.Value),
		})
	}
	return findings
}
