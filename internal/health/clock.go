package health

import (
	"fmt"
	"math"
	"time"
)

// Clock is what the broker makes of the box's clock.
type Clock struct {
	Shows time.Time `json:"shows"`
	// Doubt is "unset", "jumped" or "stopped" while the clock is distrusted.
	Doubt       string  `json:"doubt,omitempty"`
	JumpSeconds float64 `json:"jump_seconds,omitempty"`
	// UncountedSeconds of being stopped count towards ages after TrustedInSeconds.
	UncountedSeconds float64 `json:"uncounted_seconds,omitempty"`
	TrustedInSeconds float64 `json:"trusted_in_seconds,omitempty"`
}

func distrustedClock(f *Facts) []Finding {
	c := f.Clock
	if c == nil || c.Doubt == "" {
		return nil
	}
	finding := Finding{
		Rule: "clock-distrusted", Severity: Notice,
		Evidence: []string{
			"It shows " + c.Shows.UTC().Format("2006-01-02 15:04:05 UTC") + ".",
			"Retention, tombstones, offsets, producer ids and transactional ids age only while the broker runs.",
		},
		Advice: fmt.Sprintf("If the clock is right, do nothing: it is trusted again in %s. If not, set it before then.", Seconds(c.TrustedInSeconds)),
	}
	switch c.Doubt {
	case "unset":
		finding.Severity, finding.What = Warning, "The clock is not set"
		finding.Evidence = append(finding.Evidence, "Producers' timestamps are not checked.")
		finding.Advice = "Run an NTP client, such as systemd-timesyncd or chrony. Setting the clock deletes nothing at once."
		return []Finding{finding}
	case "jumped":
		direction := "ahead"
		if c.JumpSeconds < 0 {
			direction = "back"
		}
		finding.What = fmt.Sprintf("The clock has jumped %s by %s", direction, Seconds(math.Abs(c.JumpSeconds)))
	default:
		finding.What = "The clock says that the broker was stopped for " + Seconds(c.UncountedSeconds)
	}
	if c.UncountedSeconds > 0 {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("Once it is trusted, all that is from before the stop becomes %s older.", Seconds(c.UncountedSeconds)))
	}
	return []Finding{finding}
}
