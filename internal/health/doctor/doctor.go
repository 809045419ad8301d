package doctor

import (
	"fmt"

	"skerry/internal/health"
)

// Facts is all that the rules know.
type Facts struct {
	*health.Report
	Survey  health.Survey
	History History
	// SurveyLate means that Survey is empty because it took too long.
	SurveyLate bool
}

// rules is every rule. Each returns its findings with the gravest first.
var rules = []func(*Facts) []health.Finding{
	failedStorage,
	volatileVolume,
	lostSettings,
	damage,
	deviceErrors,
	fullDisk,
	fillingDisk,
	stalledCompaction,
	lossRule(health.DroppedForRoom),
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
	lossRule(health.LostByGroup),
	rebalanceStorms,
	idleConsumers,
	hotPartitions,
	undeclaredTopics,
	queues,
	lossRule(health.LostByQueue),
	stalledUpload,
	stalledDownload,
	bucketProof,
	bucketRules,
	closedListeners,
	forwarding,
	lossRule(health.DeletedUnsent, health.DeletedWithTopic),
	lossRule(health.ExpiredOnArrival),
	lossRule(health.UpstreamReplaced, health.UpstreamTail, health.UpstreamPositions),
}

// maxPerRule keeps a report short when thousands of groups have the same trouble.
const maxPerRule = 5

// Diagnose applies every rule, and returns the findings with the gravest first.
func Diagnose(facts *Facts) []health.Finding {
	findings := []health.Finding{}
	for _, rule := range rules {
		found := rule(facts)
		if more := len(found) - maxPerRule; more > 0 {
			found = found[:maxPerRule]
			last := &found[maxPerRule-1]
			last.Evidence = append(last.Evidence, fmt.Sprintf("The same holds for %d more, which are not listed.", more))
		}
		findings = append(findings, found...)
	}
	health.SortFindings(findings)
	return findings
}
