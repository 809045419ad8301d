package health

import "fmt"

// A partition is hot when it takes hotRatio times the mean of its topic's others, and enough to matter.
const hotRatio, hotRecords, hotRecordsPerSecond = 8, 10_000, 100

func hotPartitions(f *Facts) (findings []Finding) {
	for _, t := range f.Survey.Topics {
		hot := t.Hottest
		if t.Internal || t.Partitions < 2 || hot == nil || hot.RecentRecords < hotRecords || hot.RecordsPerSecond < hotRecordsPerSecond {
			continue
		}
		others, share := float64(t.Partitions-1), float64(hot.RecentRecords)/float64(t.RecentRecords)
		// In a wide topic, a producer that sticks to one partition for a while is no sign of skew.
		if share < 0.25 || share < hotRatio*(1-share)/others {
			continue
		}
		findings = append(findings, Finding{
			Rule: "hot-partition", Subject: t.Name, Severity: Notice,
			What: fmt.Sprintf("Partition %d of %s takes %s of the topic's records", hot.Partition, quote(t.Name), Percent(share)),
			Evidence: []string{fmt.Sprintf("It takes %s records a second, and the mean of the other %d is %s.",
				Number(hot.RecordsPerSecond), t.Partitions-1, Number((t.RecordsPerSecond-hot.RecordsPerSecond)/others))},
			Advice: "One consumer of each group has to read all of that. Look for one very common key or a fixed partition in the producers, and spread the keys.",
		})
	}
	return findings
}

func undeclaredTopics(f *Facts) []Finding {
	if f.Broker.TopicProblem == "" {
		return nil
	}
	return []Finding{{
		Rule: "topic-not-declared", Severity: Critical,
		What:     "A topic does not have the settings that the configuration gives it",
		Evidence: []string{f.Broker.TopicProblem},
		Advice:   "Remove the cause, and the broker sets the topic up by itself. Until then, its old retention applies.",
	}}
}
