package health

import (
	"fmt"
	"strings"
)

const (
	strandedRule = "bucket-missing"
	strandedWhat = "Some records are only in a bucket that the configuration does not name"
)

// backupEnded is only a notice after a week, since the section may have been removed on purpose.
func backupEnded(seconds float64) Finding {
	const week = 7 * 24 * 60 * 60
	finding := Finding{
		Rule: "backup-ended", Severity: Warning, What: "This box no longer uploads to its bucket",
		Evidence: []string{"The configuration has no [tiering] section, so a restore would lack all newer records."},
		Advice:   "Put the section back, and restart the broker. If that is meant, this is only a notice after a week.",
	}
	if seconds > week {
		finding.Severity, finding.Advice = Notice, "If that is not meant, put the section back and restart the broker."
	}
	return finding
}

// bucketProof gives the reasons to doubt that what counts as uploaded can be had back.
func bucketProof(f *Facts) (findings []Finding) {
	t := f.Tiering
	if f.LacksTiering {
		return []Finding{{
			Rule: strandedRule, Severity: Critical, What: strandedWhat,
			Evidence: []string{"The configuration has no [tiering] section, so they cannot be read, and nothing is uploaded."},
			Advice:   "Put the section back, and restart the broker.",
		}}
	}
	if f.NoUploadsSeconds != nil {
		return []Finding{backupEnded(*f.NoUploadsSeconds)}
	}
	if t == nil {
		return nil
	}
	switch {
	case len(t.Gaps) > 0:
		findings = append(findings, t.gapFinding())
	case t.Proof.Problem != "":
		findings = append(findings, Finding{
			Rule: "bucket-unproven", Subject: t.Bucket, Severity: Critical,
			What:     "The bucket has failed its check, so a restore may not bring everything back",
			Evidence: []string{"The last check found: " + t.Proof.Problem + "."},
			Advice:   "Find what changes the bucket, and put its objects back. `skerry verify` checks it again.",
		})
	}
	if t.ReadProblem != "" {
		findings = append(findings, Finding{
			Rule: "bucket-read-failing", Subject: t.Bucket, Severity: Critical,
			What:     "Records that are only in the bucket cannot be read",
			Evidence: []string{"A recent read failed: " + strings.TrimSuffix(t.ReadProblem, ".") + "."},
			Advice:   "Mend the cause above. Consumers keep trying, and nothing is known to be lost.",
		})
	}
	return findings
}

func (t *Tiering) gapFinding() Finding {
	finding := Finding{
		Rule: "bucket-gap", Subject: t.Bucket, Severity: Critical, What: "The bucket has lost records",
		Advice: "What the disk has is uploaded again by itself. Consumers stop at the rest: put the objects back and " +
			"run `skerry verify`, or give those records up with `skerry accept-gaps` on the site's own broker.",
	}
	for _, gap := range t.Gaps {
		where := "One of the broker's own logs"
		if gap.Topic != "" {
			where = fmt.Sprintf("Topic %s partition %d", quote(gap.Topic), gap.Partition)
		}
		line := fmt.Sprintf("%s, offsets %d to %d: %s.", where, gap.FirstOffset, gap.LastOffset, gap.Reason)
		finding.Evidence = append(finding.Evidence, line)
	}
	if more := t.GapCount - len(t.Gaps); more > 0 {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("`skerry verify` lists %d more.", more))
	}
	return finding
}
