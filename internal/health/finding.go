package health

import (
	"cmp"
	"fmt"
	"slices"
)

// Severity says how soon somebody has to act.
type Severity string

// The severities.
const (
	Notice   Severity = "notice"   // worth knowing: it may be meant, or it is over
	Warning  Severity = "warning"  // clients suffer, or soon will
	Critical Severity = "critical" // writes are refused or data is being lost, or nearly so
)

// Severities lists them, the mildest first.
var Severities = []Severity{Notice, Warning, Critical}

// Finding is one thing that is wrong. Its text may hold names that clients chose.
type Finding struct {
	// Rule names the kind of finding for scripts, and Subject the group, topic or program.
	Rule     string   `json:"rule"`
	Subject  string   `json:"subject,omitempty"`
	Severity Severity `json:"severity"`
	What     string   `json:"what"`
	Evidence []string `json:"evidence"`
	Advice   string   `json:"advice"`
}

// Facts is all that the rules know.
type Facts struct {
	*Report
	Survey  Survey
	History History
	// SurveyLate means that Survey is empty because it took too long.
	SurveyLate bool
}

// rules is every rule. Each returns its findings with the gravest first.
var rules = []func(*Facts) []Finding{
	failedStorage,
	volatileVolume,
	lostSettings,
	damage,
	deviceErrors,
	fullDisk,
	fillingDisk,
	stalledCompaction,
	lossRule(DroppedForRoom),
	distrustedClock,
	slowness,
	lateSurvey,
	flashWear,
	memoryOverLimit,
	unmetSize,
	connectionsNearLimit,
	nearLimits,
	refusedClients,
	restartNeeded,
	expiringCertificates,
	unusableCertificates,
	exposedSecrets,
	accessControl,
	retentionLoss,
	lossRule(LostByGroup),
	rebalanceStorms,
	idleConsumers,
	hotPartitions,
	undeclaredTopics,
	queues,
	lossRule(LostByQueue),
	stalledUpload,
	stalledDownload,
	bucketProof,
	bucketRules,
	closedListeners,
	forwarding,
	lossRule(DeletedUnsent, DeletedWithTopic),
	lossRule(ExpiredOnArrival),
	lossRule(UpstreamReplaced, UpstreamTail, UpstreamPositions),
}

// maxPerRule keeps a report short when thousands of groups have the same trouble.
const maxPerRule = 5

// Diagnose applies every rule, and returns the findings with the gravest first.
func Diagnose(facts *Facts) []Finding {
	findings := []Finding{}
	for _, rule := range rules {
		found := rule(facts)
		if more := len(found) - maxPerRule; more > 0 {
			found = found[:maxPerRule]
			last := &found[maxPerRule-1]
			last.Evidence = append(last.Evidence, fmt.Sprintf("The same holds for %d more, which are not listed.", more))
		}
		findings = append(findings, found...)
	}
	SortFindings(findings)
	return findings
}

// SortFindings puts the gravest first, and otherwise keeps their order.
func SortFindings(findings []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(Severities, b.Severity), slices.Index(Severities, a.Severity))
	})
}
