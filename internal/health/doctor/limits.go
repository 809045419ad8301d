package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"skerry/internal/base/memory"
	"skerry/internal/health"
)

func memoryOverLimit(f *Facts) []health.Finding {
	resident, limit := f.Memory.ResidentBytes, f.Memory.LimitBytes
	if resident == nil || *resident <= limit+limit/10 {
		return nil
	}
	evidence := []string{
		fmt.Sprintf("%s is resident, and the limit is %s.", health.Bytes(*resident), health.Bytes(limit)),
	}
	if f.Topics != nil {
		evidence = append(evidence, fmt.Sprintf("It holds %s and %s.",
			health.Count(f.Topics.Partitions, "partition"), health.Count(f.Groups.Count, "group")))
	}
	return []health.Finding{{
		Rule: "memory-over-limit", Severity: health.Warning,
		What:     "The broker uses more memory than memory_limit",
		Evidence: evidence,
		Advice: "Raise memory_limit, or delete topics and groups that are not used. " +
			"The broker can delay requests to save memory, but it must keep this state.",
	}}
}

func connectionsNearLimit(f *Facts) []health.Finding {
	open, limit := f.Broker.Connections, f.Broker.MaxConnections
	if limit == 0 || open*10 < limit*9 {
		return nil
	}
	return []health.Finding{{
		Rule: "connections-near-limit", Severity: health.Warning,
		What:     "The broker is about to refuse connections",
		Evidence: []string{fmt.Sprintf("%d are open, and it accepts %d.", open, limit)},
		Advice: "Look for a program that makes clients and never closes them (ss -tnp). " +
			"Otherwise raise memory_limit or max.connections, and the limit on open files.",
	}}
}

func restartNeeded(f *Facts) []health.Finding {
	if len(f.Broker.RestartKeys) == 0 {
		return nil
	}
	return []health.Finding{{
		Rule: "restart-needed", Severity: health.Notice,
		What:     "Some changes to the configuration wait for a restart",
		Evidence: []string{"A reload cannot change " + strings.Join(f.Broker.RestartKeys, ", ") + "."},
		Advice: "Restart the broker at a time that suits its clients. " +
			"Otherwise they take effect at the next power cut.",
	}}
}

const (
	topicsAdvice = "Delete the topics that are not used, or raise memory_limit."
	groupsAdvice = "Have the program keep one group id, or commit nothing. " +
		"Otherwise delete old groups, lower offsets.retention.minutes, or raise memory_limit."
	sharesAdvice = "A share group stays in memory while it has members, delayed records or waiting dead letters. " +
		"Delete those that are not used, or raise memory_limit."
)

var nearLimitAdvice = map[memory.Kind]string{
	memory.Topics: topicsAdvice, memory.Partitions: topicsAdvice, memory.TopicSettings: topicsAdvice,
	memory.Groups: groupsAdvice, memory.Offsets: groupsAdvice, memory.IdleGroups: groupsAdvice,
	memory.OffsetsLog: "Have the program keep one group id, lower offsets.retention.minutes, or give the broker " +
		"more disk.",
	memory.ShareGroups: sharesAdvice, memory.SharePartitions: sharesAdvice,
	memory.RestingShareGroups: groupsAdvice,
	memory.Members:            "Look for a program that makes consumers and never closes them, or raise memory_limit.",
	memory.TransactionalIDs: "Have the program reuse its ids, lower transactional.id.expiration.ms, or raise " +
		"memory_limit.",
	memory.Producers: "A producer counts once in each partition that it has written to in the last 15 minutes. " +
		"Have the program keep its producer, or raise memory_limit.",
	memory.Restores: "Test restores with `skerry restore --dry-run`, which does not count. " +
		"Past the limit, the site must start again under another name.",
}

var kindsInBytes = []memory.Kind{memory.TopicSettings, memory.Members, memory.Offsets, memory.RestingShareGroups}

func nearLimits(f *Facts) (findings []health.Finding) {
	for _, n := range f.NearLimits {
		share := health.Percent(float64(n.Held) / float64(n.Limit))
		amounts := health.Number(float64(n.Held)) + " of " + health.Number(float64(n.Limit))
		if slices.Contains(kindsInBytes, n.Kind) {
			amounts = health.Bytes(int64(n.Held)) + " of " + health.Bytes(int64(n.Limit))
		}
		evidence := []string{fmt.Sprintf("%s of it is used: %s.", share, amounts)}
		if m := n.Creator; m != nil {
			evidence = append(evidence, fmt.Sprintf(
				"Since the start, the most %s were made on %s by clients such as %s: %s, the latest %s.",
				m.Of, m.Host, health.Quote(m.ClientID), health.Number(float64(m.Count)), health.Quote(m.Latest)))
		}
		findings = append(findings, health.Finding{
			Rule: "near-limit", Subject: string(n.Kind), Severity: health.Warning,
			What:     fmt.Sprintf("The broker is near its limit on %s", n.Kind),
			Evidence: evidence,
			Advice:   cmp.Or(nearLimitAdvice[n.Kind], "Delete those that are not used."),
		})
	}
	return findings
}

// refusalNoticeAge is how long after the last refusal its warning becomes a notice.
const refusalNoticeAge = 2 * time.Minute

var refusalFindings = map[health.RefusalCause]health.Finding{
	health.AtLimit: {
		Rule: "client-refused", What: "A client was refused at a limit",
		Advice: "Look the limit up under Limits in the manual. Raise it, or change the client.",
	},
	health.FailedRead: {
		Rule: "read-failed", What: "A consumer could not read its records",
		Advice: "See the other findings and the broker's log for the cause. `skerry verify` checks the bucket.",
	},
	health.FailedWrite: {
		Rule: "write-failed", What: "A client's write could not be stored",
		Advice: "See the other findings and the broker's log. The usual causes are a full disk and too few open files.",
	},
	health.TooManyReplicas: {
		Rule: "replicas-refused", What: "A client asked for a replication factor that one box cannot give",
		Advice: "Set its replication factor to 1, or set skerry.accept.any.replication.factor = true under [kafka].",
	},
}

func refusedClients(f *Facts) (findings []health.Finding) {
	for _, r := range f.Refusals {
		finding, age := refusalFindings[r.Cause], f.Time.Sub(r.Time)
		finding.Subject, finding.Severity = r.ClientID, health.Warning
		if age >= refusalNoticeAge {
			finding.Severity = health.Notice
		}
		event := "A connection from " + r.Host + " was closed"
		if r.API != "" {
			event = fmt.Sprintf("The client %s on %s got %s to its %s request",
				health.Quote(r.ClientID), r.Host, r.Code, r.API)
		}
		finding.Evidence = []string{
			fmt.Sprintf("%s %s ago.", event, health.Duration(max(age, 0))),
			fmt.Sprintf("That has happened to some client %s since the start.", health.Count(r.Count, "time")),
		}
		if r.Message != "" {
			finding.Evidence = append(finding.Evidence, "The reason: "+r.Message)
		}
		findings = append(findings, finding)
	}
	return findings
}

func unmetSize(f *Facts) []health.Finding {
	if f.Broker.SizeProblem == "" {
		return nil
	}
	return []health.Finding{{
		Rule: "size-over-memory", Severity: health.Critical,
		What:     "Batches that the settings allow are refused, since memory_limit is too low for them",
		Evidence: []string{f.Broker.SizeProblem + "."},
		Advice:   "Raise memory_limit and restart, or lower the setting.",
	}}
}
