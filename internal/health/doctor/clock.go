package doctor

import (
	"fmt"
	"math"

	"skerry/internal/health"
)

func distrustedClock(f *Facts) []health.Finding {
	c := f.Clock
	if c == nil || c.Doubt == "" {
		return nil
	}
	finding := health.Finding{
		Rule: "clock-distrusted", Severity: health.Notice,
		Evidence: []string{
			"It shows " + c.Shows.UTC().Format("2006-01-02 15:04:05 UTC") + ".",
			"Retention, tombstones, offsets, producer ids and transactional ids age only while the broker runs.",
		},
		Advice: fmt.Sprintf("If the clock is right, do nothing: it is trusted again in %s. If not, set it before then.",
			health.Seconds(c.TrustedInSeconds)),
	}
	switch c.Doubt {
	case "unset":
		finding.Severity, finding.What = health.Warning, "The clock is not set"
		finding.Evidence = append(finding.Evidence, "Producers' timestamps are not checked.")
		finding.Advice = "Run an NTP client, such as systemd-timesyncd or chrony. " +
			"Setting the clock deletes nothing at once."
		return []health.Finding{finding}
	case "jumped":
		direction := "ahead"
		if c.JumpSeconds < 0 {
			direction = "back"
		}
		finding.What = fmt.Sprintf("The clock has jumped %s by %s", direction, health.Seconds(math.Abs(c.JumpSeconds)))
	default:
		finding.What = "The clock says that the broker was stopped for " + health.Seconds(c.UncountedSeconds)
	}
	if c.UncountedSeconds > 0 {
		finding.Evidence = append(finding.Evidence,
			fmt.Sprintf("Once it is trusted, all that is from before the stop becomes %s older.",
				health.Seconds(c.UncountedSeconds)))
	}
	return []health.Finding{finding}
}
