package doctor

import (
	"fmt"
	"strings"

	"skerry/internal/health"
)

// uploadSlackSeconds is how far past upload_interval uploads may run before they count as late. A poor uplink explains
// a shorter delay.
const uploadSlackSeconds = 10 * 60

func stalledUpload(f *Facts) []health.Finding {
	t := f.Tiering
	if t == nil {
		return nil
	}
	late := t.BacklogSeconds > t.UploadIntervalSeconds+uploadSlackSeconds
	finding := health.Finding{Subject: t.Bucket, Severity: health.Notice}
	if t.Problem != "" {
		finding.Evidence = []string{
			fmt.Sprintf("For %s: %s.", health.Seconds(t.ProblemSeconds), strings.TrimSuffix(t.Problem, ".")),
		}
		if late || t.Permanent || t.ProblemSeconds > uploadSlackSeconds {
			finding.Severity = health.Warning
		}
	}
	if !t.ReadOnly {
		finding.Evidence = append(finding.Evidence, "Backlog: "+t.Backlog()+".")
	}
	switch {
	case t.Fenced:
		finding.Rule, finding.Severity, finding.What = "bucket-fenced", health.Critical,
			"The bucket's prefix is another box's, so nothing from this one is uploaded"
		finding.Advice = "Decide which box is the site, and move the clients there. " +
			"If it is this one, and a restore or a copy took its place, run `skerry unfence`. " +
			"Until then, records written here are in no bucket, and stay until the disk is full."
	case t.WrongPrefix:
		finding.Rule, finding.Severity, finding.What = bucketMissingRule, health.Critical, bucketMissingWhat
		finding.Advice = "Give [tiering] the endpoint, bucket and prefix that it had, and restart the broker. " +
			"To move to another bucket, copy the whole prefix there first. " +
			"If the objects are gone permanently, `skerry accept-gaps` gives up what has left the disk, and " +
			"uploads go on."
	case t.Problem != "" && t.ReadOnly:
		finding.Rule, finding.What = "bucket-unreadable", "The site's bucket cannot be read"
		finding.Advice = "Fix the cause above. The broker keeps trying."
	case t.Problem != "":
		finding.Rule, finding.What = "upload-stalled", "Nothing is being uploaded to the bucket"
		finding.Advice = "Fix the cause above. Uploads go on by themselves. " +
			"Until then the backlog stays on the disk, and would be lost with the box."
		if f.Damage != nil && f.Damage.UploadsStopped {
			finding.Advice = "Uploads stay stopped until you act on the finding data-lost. " +
				"Records written meanwhile are in no bucket, so a restore would lack them."
		}
	case late && t.SecondsUntilDrained != nil:
		finding.Rule, finding.What = "upload-draining", "A backlog is being uploaded to the bucket"
		finding.Advice = "Nothing, unless that is too late: then raise [uplink] bandwidth."
	case late:
		finding.Rule, finding.Severity, finding.What =
			"upload-behind", health.Warning, "Uploads to the bucket are not catching up"
		finding.Advice = "Raise [uplink] bandwidth, have producers compress, or set remote.storage.enable=false on " +
			"topics that need no history."
	default:
		return nil
	}
	if t.BandwidthCap > 0 && t.Problem == "" {
		finding.Evidence = append(finding.Evidence,
			fmt.Sprintf("The uplink is capped at %s/s.", health.Bytes(t.BandwidthCap)))
	}
	return []health.Finding{finding}
}

const (
	bucketMissingRule = "bucket-missing"
	bucketMissingWhat = "Some records are only in a bucket that the configuration does not name"
)

// backupEnded is only a notice after a week, since the section may have been removed on purpose.
func backupEnded(seconds float64) health.Finding {
	const week = 7 * 24 * 60 * 60
	finding := health.Finding{
		Rule: "backup-ended", Severity: health.Warning, What: "This box no longer uploads to its bucket",
		Evidence: []string{"The configuration has no [tiering] section, so a restore would lack all newer records."},
		Advice: "Put the section back, and restart the broker. " +
			"If you removed it on purpose, this is only a notice after a week.",
	}
	if seconds > week {
		finding.Severity, finding.Advice =
			health.Notice, "If you did not remove it on purpose, put the section back and restart the broker."
	}
	return finding
}

// bucketProof reports any reason to doubt that uploaded records can be read back from the bucket.
func bucketProof(f *Facts) (findings []health.Finding) {
	t := f.Tiering
	if f.LacksTiering {
		return []health.Finding{{
			Rule: bucketMissingRule, Severity: health.Critical, What: bucketMissingWhat,
			Evidence: []string{
				"The configuration has no [tiering] section, so they cannot be read, and nothing is uploaded.",
			},
			Advice: "Put the section back, and restart the broker.",
		}}
	}
	if f.NoUploadsSeconds != nil {
		return []health.Finding{backupEnded(*f.NoUploadsSeconds)}
	}
	if t == nil {
		return nil
	}
	switch {
	case len(t.Gaps) > 0:
		findings = append(findings, gapFinding(t))
	case t.Proof.Problem != "":
		findings = append(findings, health.Finding{
			Rule: "bucket-unproven", Subject: t.Bucket, Severity: health.Critical,
			What:     "The bucket has failed its check, so a restore may not bring everything back",
			Evidence: []string{"The last check found: " + t.Proof.Problem + "."},
			Advice:   "Find what changes the bucket, and put its objects back. `skerry verify` checks it again.",
		})
	}
	if t.ReadProblem != "" {
		findings = append(findings, health.Finding{
			Rule: "bucket-read-failing", Subject: t.Bucket, Severity: health.Critical,
			What:     "Records that are only in the bucket cannot be read",
			Evidence: []string{"A recent read failed: " + strings.TrimSuffix(t.ReadProblem, ".") + "."},
			Advice:   "Fix the cause above. Consumers keep trying, and nothing is known to be lost.",
		})
	}
	return findings
}

func gapFinding(t *health.Tiering) health.Finding {
	finding := health.Finding{
		Rule: "bucket-gap", Subject: t.Bucket, Severity: health.Critical, What: "The bucket has lost records",
		Advice: "What the disk has is uploaded again by itself. Consumers stop at the rest: put the objects back and " +
			"run `skerry verify`, or give those records up with `skerry accept-gaps` on the site's own broker.",
	}
	for _, gap := range t.Gaps {
		where := "One of the broker's own logs"
		if gap.Topic != "" {
			where = fmt.Sprintf("Topic %s partition %d", health.Quote(gap.Topic), gap.Partition)
		}
		line := fmt.Sprintf("%s, offsets %d to %d: %s.", where, gap.FirstOffset, gap.LastOffset, gap.Reason)
		finding.Evidence = append(finding.Evidence, line)
	}
	if more := t.GapCount - len(t.Gaps); more > 0 {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("`skerry verify` lists %d more.", more))
	}
	return finding
}

func bucketRules(f *Facts) []health.Finding {
	if f.Tiering == nil {
		return nil
	}
	return f.Tiering.Rules.Findings(f.Tiering.Bucket)
}

func stalledDownload(f *Facts) []health.Finding {
	t := f.Tiering
	if t == nil || t.Download == nil || t.Download.Problem == "" {
		return nil
	}
	return []health.Finding{{
		Rule: "download-stalled", Subject: t.Bucket, Severity: health.Warning,
		What:     "Restored records are not coming back to the disk",
		Evidence: []string{t.Download.Problem + ".", "So far, " + t.Download.String() + "."},
		Advice:   "Fix the cause above. The download goes on by itself. Until then, the rest is only in the bucket.",
	}}
}

func closedListeners(f *Facts) []health.Finding {
	if f.Tiering == nil || f.Tiering.ClosedListeners == nil {
		return nil
	}
	closed := f.Tiering.ClosedListeners
	return []health.Finding{{
		Rule: "listener-closed", Subject: strings.Join(closed.Addresses, ", "), Severity: health.Critical,
		What:     "This read-only broker refuses clients on the listeners that are open to the network",
		Evidence: []string{"They would read without the site's ACLs, and " + closed.Reason + "."},
		Advice:   health.OpenListenersAdvice,
	}}
}
