package health

// lateSurvey keeps a broker from passing for healthy when the rules on topics, groups and queues had nothing to judge.
func lateSurvey(f *Facts) []Finding {
	if !f.SurveyLate {
		return nil
	}
	return []Finding{{
		Rule: "not-examined", Severity: Warning, What: "The topics, groups and queues could not be examined",
		Evidence: []string{"The broker took too long to list them."},
		Advice:   "Ask again. If this lasts, the disk has stalled or the box is overloaded: see the kernel's log.",
	}}
}
