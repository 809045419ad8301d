package health

import "fmt"

// BucketRules is what the bucket's own settings do to a site's objects.
type BucketRules struct {
	// KeepsDeleted means that the bucket is versioned, and that no rule is known to expire old versions.
	KeepsDeleted bool `json:"keeps_deleted,omitempty"`
	// Unread means that the keys may not read the lifecycle rules.
	Unread bool `json:"unread,omitempty"`
	// Harmful has the ids of the lifecycle rules that expire or archive objects in use.
	Harmful []string `json:"harmful,omitempty"`
}

// Findings is for doctor and for `skerry check --connect`.
func (r BucketRules) Findings(bucket string) (findings []Finding) {
	if len(r.Harmful) > 0 {
		findings = append(findings, Finding{
			Rule: "bucket-expires", Subject: bucket, Severity: Critical,
			What:     "A lifecycle rule of the bucket deletes or archives objects that are in use",
			Evidence: []string{fmt.Sprintf("These rules cover the site's prefix: %.64q.", r.Harmful)},
			Advice:   "Remove them, or narrow them to other prefixes. Retention already deletes what is not needed.",
		})
	}
	if r.KeepsDeleted {
		evidence := "No lifecycle rule expires noncurrent versions under the site's prefix."
		if r.Unread {
			evidence = "The keys lack s3:GetLifecycleConfiguration, so a rule that expires old versions cannot be seen."
		}
		findings = append(findings, Finding{
			Rule: "bucket-versioned", Subject: bucket, Severity: Warning,
			What:     "The bucket is versioned, so retention and deletions free and erase nothing there",
			Evidence: []string{evidence},
			Advice:   "Add a lifecycle rule with NoncurrentVersionExpiration and ExpiredObjectDeleteMarker.",
		})
	}
	return findings
}

func bucketRules(f *Facts) []Finding {
	if f.Tiering == nil {
		return nil
	}
	return f.Tiering.Rules.Findings(f.Tiering.Bucket)
}
