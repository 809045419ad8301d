package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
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

	// Reaches is the time up to which the bucket holds everything. A read-only broker shows the site as of that time.
	Reaches time.Time `json:"reaches,omitzero"`
	// UpToDate means that a restore would lose nothing. Otherwise BacklogBytes is what it would lose, and
	// BacklogSeconds is the age of the oldest of those records.
	UpToDate       bool    `json:"up_to_date"`
	BacklogBytes   int64   `json:"backlog_bytes"`
	BacklogSeconds float64 `json:"backlog_age_seconds"`
	// SecondsUntilDrained is known while the backlog falls.
	SecondsUntilDrained *float64 `json:"until_drained_seconds,omitempty"`

	// Problem is why requests to the bucket have been failing for ProblemSeconds.
	Problem        string  `json:"problem,omitempty"`
	ProblemSeconds float64 `json:"problem_seconds,omitempty"`
	// Permanent means that the problem will not go away by itself. Fenced means that another box has taken the prefix.
	Permanent bool `json:"lasting,omitempty"`
	Fenced    bool `json:"fenced,omitempty"`
	// WrongPrefix means that the prefix does not hold the records that have left the disk.
	WrongPrefix bool `json:"stranded,omitempty"`

	// Proof is the latest scrub or verification of the bucket.
	Proof Proof `json:"proof"`
	// GapCount is the number of offset ranges that the bucket is known to have lost, and Gaps lists the first few.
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

// Backlog describes the backlog for people.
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

// BucketRules is what the bucket's own settings do to a site's objects.
type BucketRules struct {
	// KeepsDeleted means that the bucket is versioned, and that no rule is known to expire old versions.
	KeepsDeleted bool `json:"keeps_deleted,omitempty"`
	// Unread means that the keys may not read the lifecycle rules.
	Unread bool `json:"unread,omitempty"`
	// Harmful has the ids of the lifecycle rules that expire or archive objects in use.
	Harmful []string `json:"harmful,omitempty"`
}

// Findings judges the bucket's rules. It is here, and not in package doctor, because tiering also needs it for `skerry
// check --connect`.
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

// Download is the progress of copying records from the bucket back to the disk after a restore.
type Download struct {
	DoneBytes  int64 `json:"done_bytes"`
	TotalBytes int64 `json:"total_bytes"`
	// NoRoomBytes are not in the total. They stay in the bucket because the disk is too small.
	NoRoomBytes int64  `json:"no_room_bytes,omitempty"`
	Problem     string `json:"problem,omitempty"`
}

func (d *Download) String() string {
	text := fmt.Sprintf("%s of %s is back on the disk", Bytes(d.DoneBytes), Bytes(d.TotalBytes))
	if d.DoneBytes < d.TotalBytes {
		text += fmt.Sprintf(" (%d%%)", d.DoneBytes*100/d.TotalBytes)
	}
	if d.NoRoomBytes > 0 {
		text += "; there is no room for " + Bytes(d.NoRoomBytes) + " more"
	}
	return text
}

// ClosedListeners are the listeners that a read-only broker keeps closed, so that clients cannot bypass the site's
// ACLs.
type ClosedListeners struct {
	Addresses []string `json:"addresses"`
	Reason    string   `json:"reason"`
}

// OpenListenersAdvice says how a read-only broker can serve the network.
const OpenListenersAdvice = "Turn on this broker's own ACLs, without allow.everyone.if.no.acl.found, " +
	"or listen on loopback, or add --ignore-site-acls."

// Unfenced is the answer to POST /api/unfence.
type Unfenced struct {
	// WasFenced is false if there was nothing to do.
	WasFenced bool `json:"was_fenced"`
	// Dropped is what only the other box had uploaded. Missing is what this box had uploaded and the other has deleted
	// from the bucket.
	Dropped TopicBytes `json:"dropped_bytes,omitempty"`
	Missing TopicBytes `json:"missing_bytes,omitempty"`
}

// TopicBytes counts bytes by topic. The empty name stands for topics that the broker does not have.
type TopicBytes map[string]int64

func (t TopicBytes) String() string {
	const most = 10
	var parts []string
	for _, topic := range slices.Sorted(maps.Keys(t)) {
		parts = append(parts, Bytes(t[topic])+" of "+cmp.Or(topic, "topics that this box does not have"))
	}
	if len(parts) > most {
		parts = append(parts[:most], fmt.Sprintf("and %d more topics", len(parts)-most))
	}
	return strings.Join(parts, ", ")
}
