package doctor

import (
	"fmt"

	"skerry/internal/health"
)

// A partition is hot when it takes hotRatio times the mean of its topic's others, and enough to matter.
const hotRatio, hotRecords, hotRecordsPerSecond = 8, 10_000, 100

func hotPartitions(f *Facts) (findings []health.Finding) {
	for _, t := range f.Survey.Topics {
		hot := t.Hottest
		if t.Internal || t.Partitions < 2 || hot == nil || hot.RecentRecords < hotRecords ||
			hot.RecordsPerSecond < hotRecordsPerSecond {
			continue
		}
		others, share := float64(t.Partitions-1), float64(hot.RecentRecords)/float64(t.RecentRecords)
		// In a wide topic, a producer that sticks to one partition for a while is no sign of skew.
		if share < 0.25 || share < hotRatio*(1-share)/others {
			continue
		}
		findings = append(findings, health.Finding{
			Rule: "hot-partition", Subject: t.Name, Severity: health.Notice,
			What: fmt.Sprintf("Partition %d of %s takes %s of the topic's records",
				hot.Partition, health.Quote(t.Name), health.Percent(share)),
			Evidence: []string{fmt.Sprintf("It takes %s records a second, and the mean of the other %d is %s.",
				health.Number(hot.RecordsPerSecond), t.Partitions-1,
				health.Number((t.RecordsPerSecond-hot.RecordsPerSecond)/others))},
			Advice: "One consumer of each group has to read all of that. " +
				"Look for one very common key or a fixed partition in the producers, and spread the keys.",
		})
	}
	return findings
}

func undeclaredTopics(f *Facts) []health.Finding {
	if f.Broker.TopicProblem == "" {
		return nil
	}
	return []health.Finding{{
		Rule: "topic-not-declared", Severity: health.Critical,
		What:     "A topic does not have the settings that the configuration gives it",
		Evidence: []string{f.Broker.TopicProblem},
		Advice: "Remove the cause, and the broker sets the topic up by itself. " +
			"Until then, its old retention applies.",
	}}
}

// stallSeconds is how long compaction may fail before it is a finding, since an uplink often drops for less.
const stallSeconds = 5 * 60

func stalledCompaction(f *Facts) []health.Finding {
	c := f.StalledCompaction
	if c == nil || len(c.Longest) == 0 || c.Longest[0].StalledSeconds < stallSeconds {
		return nil
	}
	finding := health.Finding{
		Rule: "compaction-stalled", Subject: c.Longest[0].Topic, Severity: health.Warning,
		What: "Compaction is stalled in " + health.Count(c.Partitions, "partition"),
		Advice: "Fix the cause above; if the disk is full, free some space. Compaction goes on by itself. " +
			"Until then, superseded records stay, and the partition only grows.",
	}
	for _, s := range c.Longest {
		finding.Evidence = append(finding.Evidence,
			fmt.Sprintf("Partition %d of %s, for %s: %s.",
				s.Partition, health.Quote(s.Topic), health.Seconds(s.StalledSeconds), s.Problem))
	}
	return []health.Finding{finding}
}

func lostSettings(f *Facts) (findings []health.Finding) {
	for _, s := range f.LostSettings {
		findings = append(findings, health.Finding{
			Rule: "retention-unset", Severity: health.Warning, Subject: s.Key,
			What: "The configuration no longer sets " + s.Key + ", and its default will delete old records",
			Evidence: []string{
				fmt.Sprintf("Its last value, %q, stays in force for another %s of running.",
					s.Value, health.Seconds(s.LeftSeconds)),
			},
			Advice: fmt.Sprintf(
				"Check that the broker reads the right file. To keep the records, put %s = %q under [kafka] "+
					"and reload. If you want the default, set the key to it.", s.Key, s.Value),
		})
	}
	return findings
}

// lateSurvey reports that the rules on topics, groups and queues had no data, so that the broker does not look healthy
// by mistake.
func lateSurvey(f *Facts) []health.Finding {
	if !f.SurveyLate {
		return nil
	}
	return []health.Finding{{
		Rule: "not-examined", Severity: health.Warning, What: "The topics, groups and queues could not be examined",
		Evidence: []string{"The broker took too long to list them."},
		Advice:   "Ask again. If this lasts, the disk has stalled or the box is overloaded: see the kernel's log.",
	}}
}
