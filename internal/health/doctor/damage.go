package doctor

import (
	"strings"
	"time"

	"skerry/internal/health"
)

const recentRepair = 7 * 24 * time.Hour

func damage(f *Facts) (findings []health.Finding) {
	d := f.Damage
	if d == nil {
		return nil
	}
	var lost, repaired []string
	for _, i := range d.Incidents {
		if !i.Repaired {
			lost = append(lost, i.String())
		} else if f.Time.Sub(i.Time) < recentRepair {
			repaired = append(repaired, i.String())
		}
	}
	if d.CatalogInDoubt {
		lost = append(lost,
			"Changes to topics, settings, users and ACLs may be missing, so retention and compaction are paused.")
	}
	if d.UploadsStopped {
		lost = append(lost, "Nothing is uploaded, because the bucket may hold what the disk has lost.")
	}
	if len(lost) > 0 {
		findings = append(findings, health.Finding{
			Rule: "data-lost", Severity: health.Critical, What: "Damage to the data directory has cost data.",
			Evidence: lost, Advice: f.adviceAfterLoss(),
		})
	}
	if d.Unrepaired > 0 {
		findings = append(findings, health.Finding{
			Rule: "damage-unmended", Severity: health.Warning,
			What: "Some records cannot be read until damage is repaired.",
			Evidence: append([]string{"The broker has yet to repair " + health.Count(d.Unrepaired, "segment") + "."},
				d.UnrepairedCauses...),
			Advice: "A repair needs files that the broker may read, room for a copy of the segment, " +
				"and the bucket if it has a copy. It is tried again every 30 seconds.",
		})
	}
	if len(repaired) > 0 {
		findings = append(findings, health.Finding{
			Rule: "damage-repaired", Severity: health.Notice,
			What: "Damage to the data directory has been repaired, and nothing is lost.", Evidence: repaired,
			Advice: "If it happens again, replace the disk.",
		})
	}
	return findings
}

// adviceAfterLoss puts a restore first where there is a choice, because accepting a loss ends that choice.
func (f *Facts) adviceAfterLoss() string {
	const accept = "repeat any recent change to topics, users and ACLs that is missing, " +
		"stop the broker and run `skerry fsck --accept`. "
	switch {
	case f.Damage.UploadsStopped:
		return "Check the disk. " + health.RestoreAdvice + " To go on from the disk, " + accept + health.AcceptWarning
	case f.Tiering != nil && !f.Tiering.ReadOnly:
		return "Check the disk. Then " + accept + health.AcceptWarning
	}
	return "Check the disk. Then " + strings.TrimSpace(accept)
}
