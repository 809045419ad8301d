package health

func unmetSize(f *Facts) []Finding {
	if f.Broker.SizeProblem == "" {
		return nil
	}
	return []Finding{{
		Rule: "size-over-memory", Severity: Critical,
		What:     "Batches that the settings allow are refused, since memory_limit is too low for them",
		Evidence: []string{f.Broker.SizeProblem + "."},
		Advice:   "Raise memory_limit and restart, or lower the setting.",
	}}
}
