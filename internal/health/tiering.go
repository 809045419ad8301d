package health

import (
	"fmt"
	"strings"
	"time"
)

// Tiering is the state of the [tiering] section.
type Tiering struct {
	// Bucket is the endpoint, the bucket and the prefix, as a URL.
	Bucket                string  `json:"bucket"`
	ReadOnly              bool    `json:"read_only,omitempty"`
	UploadIntervalSeconds float64 `json:"upload_interval_seconds"`
	// BandwidthCap is in bytes a second.
	BandwidthCap int64 `json:"bandwidth_bytes_per_second,omitempty"`

	// Reaches is the time up to which the bucket holds everything, and so that of what a read-only broker shows.
	Reaches time.Time `json:"reaches,omitzero"`
	// UpToDate means that a restore would lose nothing. If it would, the backlog is what, and for how long it has waited.
	UpToDate       bool    `json:"up_to_date"`
	BacklogBytes   int64   `json:"backlog_bytes"`
	BacklogSeconds float64 `json:"backlog_age_seconds"`
	// SecondsUntilDrained is known while the backlog falls.
	SecondsUntilDrained *float64 `json:"until_drained_seconds,omitempty"`

	// Problem is why the bucket has been of no use for ProblemSeconds.
	Problem        string  `json:"problem,omitempty"`
	ProblemSeconds float64 `json:"problem_seconds,omitempty"`
	// Lasting is set for a problem that will not pass by itself, and Fenced if it is that the prefix is another box's.
	Lasting bool `json:"lasting,omitempty"`
	Fenced  bool `json:"fenced,omitempty"`
	// Stranded means that the prefix does not hold the records that have left the disk.
	Stranded bool `json:"stranded,omitempty"`

	// Proof is the latest scrub or verification of the bucket.
	Proof Proof `json:"proof"`
	// Gaps are the first of the GapCount ranges that the bucket is known to have lost.
	Gaps     []Unproven `json:"gaps,omitempty"`
	GapCount int        `json:"gap_count,omitempty"`
	// ReadProblem is why a recent read from the bucket has failed, other than for a gap.
	ReadProblem string `json:"read_problem,omitempty"`

	// Download is there while restored records have yet to come back to the disk.
	Download        *Download        `json:"download,omitempty"`
	Rules           BucketRules      `json:"bucket_rules,omitzero"`
	ClosedListeners *ClosedListeners `json:"closed_listeners,omitempty"`

	Traffic BucketTraffic `json:"traffic"`
}

// BucketTraffic counts from the start.
type BucketTraffic struct {
	Requests      map[string]int64 `json:"requests"` // by kind
	Failures      int64            `json:"errors"`
	SentBytes     int64            `json:"sent_bytes"`
	ReceivedBytes int64            `json:"received_bytes"`
	CacheHits     int64            `json:"cache_hits"`
	CacheMisses   int64            `json:"cache_misses"`
}

// Backlog words the backlog for people.
func (t *Tiering) Backlog() string {
	switch {
	case t.ReadOnly:
		return "read-only"
	case t.UpToDate:
		return "up to date"
	}
	text := fmt.Sprintf("%s to upload, the oldest %s old", Bytes(t.BacklogBytes), Seconds(t.BacklogSeconds))
	if t.SecondsUntilDrained != nil {
		text += ", drained in about " + Seconds(*t.SecondsUntilDrained)
	}
	return text
}

// uploadSlackSeconds past upload_interval are within what a poor uplink explains.
const uploadSlackSeconds = 10 * 60

func stalledUpload(f *Facts) []Finding {
	t := f.Tiering
	if t == nil {
		return nil
	}
	late := t.BacklogSeconds > t.UploadIntervalSeconds+uploadSlackSeconds
	finding := Finding{Subject: t.Bucket, Severity: Notice}
	if t.Problem != "" {
		finding.Evidence = []string{fmt.Sprintf("For %s: %s.", Seconds(t.ProblemSeconds), strings.TrimSuffix(t.Problem, "."))}
		if late || t.Lasting || t.ProblemSeconds > uploadSlackSeconds {
			finding.Severity = Warning
		}
	}
	if !t.ReadOnly {
		finding.Evidence = append(finding.Evidence, "Backlog: "+t.Backlog()+".")
	}
	switch {
	case t.Fenced:
		finding.Rule, finding.Severity, finding.What = "bucket-fenced", Critical, "The bucket's prefix is another box's, so nothing from this one is uploaded"
		finding.Advice = "Decide which box is the site, and move the clients there. " +
			"If it is this one, and a restore or a copy took its place, run `skerry unfence`. " +
			"Until then, records written here are in no bucket, and stay until the disk is full."
	case t.Stranded:
		finding.Rule, finding.Severity, finding.What = strandedRule, Critical, strandedWhat
		finding.Advice = "Give [tiering] the endpoint, bucket and prefix that it had, and restart the broker. " +
			"To move to another bucket, copy the whole prefix there first. " +
			"If the objects are gone for good, `skerry accept-gaps` gives up what has left the disk, and uploads go on."
	case t.Problem != "" && t.ReadOnly:
		finding.Rule, finding.What = "bucket-unreadable", "The site's bucket cannot be followed"
		finding.Advice = "Mend the cause above. The broker keeps trying."
	case t.Problem != "":
		finding.Rule, finding.What = "upload-stalled", "Nothing is being uploaded to the bucket"
		finding.Advice = "Mend the cause above. Uploads go on by themselves. Until then the backlog stays on the disk, and would be lost with the box."
	case late && t.SecondsUntilDrained != nil:
		finding.Rule, finding.What = "upload-draining", "A backlog is being uploaded to the bucket"
		finding.Advice = "Nothing, unless that is too late: then raise [uplink] bandwidth."
	case late:
		finding.Rule, finding.Severity, finding.What = "upload-behind", Warning, "Uploads to the bucket are not catching up"
		finding.Advice = "Raise [uplink] bandwidth, have producers compress, or set remote.storage.enable=false on topics that need no history."
	default:
		return nil
	}
	if t.BandwidthCap > 0 && t.Problem == "" {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("The uplink is capped at %s/s.", Bytes(t.BandwidthCap)))
	}
	return []Finding{finding}
}
