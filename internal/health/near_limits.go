package health

import (
	"cmp"
	"fmt"
	"slices"

	"skerry/internal/base/memory"
)

// NearShare is how much of a limit is in use when doctor begins to warn.
const NearShare = 0.8

// NearLimit is a kind of state that has reached NearShare of its limit.
type NearLimit struct {
	Kind  memory.Kind `json:"kind"`
	Held  int         `json:"held"`
	Limit int         `json:"limit"`
	Maker *Maker      `json:"maker,omitempty"`
}

// Maker is the program that has made the most of something since the start. Latest is the name of its last.
type Maker struct {
	ClientID string `json:"client_id"`
	Host     string `json:"host"`
	Count    uint64 `json:"count"`
	Of       string `json:"of"`
	Latest   string `json:"latest"`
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
	memory.OffsetsLog:  "Have the program keep one group id, lower offsets.retention.minutes, or give the broker more disk.",
	memory.ShareGroups: sharesAdvice, memory.SharePartitions: sharesAdvice,
	memory.RestingShareGroups: groupsAdvice,
	memory.Members:            "Look for a program that makes consumers and never closes them, or raise memory_limit.",
	memory.TransactionalIDs:   "Have the program reuse its ids, lower transactional.id.expiration.ms, or raise memory_limit.",
	memory.Producers: "A producer counts once in each partition that it has written to in the last 15 minutes. " +
		"Have the program keep its producer, or raise memory_limit.",
	memory.Restores: "Rehearse with `skerry restore --dry-run`, which does not count. " +
		"Past the limit, the site must start afresh under another name.",
}

var kindsInBytes = []memory.Kind{memory.TopicSettings, memory.Members, memory.Offsets, memory.RestingShareGroups}

func nearLimits(f *Facts) (findings []Finding) {
	for _, n := range f.NearLimits {
		share, amounts := Percent(float64(n.Held)/float64(n.Limit)), Number(float64(n.Held))+" of "+Number(float64(n.Limit))
		if slices.Contains(kindsInBytes, n.Kind) {
			amounts = Bytes(int64(n.Held)) + " of " + Bytes(int64(n.Limit))
		}
		evidence := []string{fmt.Sprintf("%s of it is used: %s.", share, amounts)}
		if m := n.Maker; m != nil {
			evidence = append(evidence, fmt.Sprintf(
				"Since the start, the most %s were made on %s by clients such as %s: %s, the latest %s.",
				m.Of, m.Host, quote(m.ClientID), Number(float64(m.Count)), quote(m.Latest)))
		}
		findings = append(findings, Finding{
			Rule: "near-limit", Subject: string(n.Kind), Severity: Warning,
			What:     fmt.Sprintf("The broker is near its limit on %s", n.Kind),
			Evidence: evidence,
			Advice:   cmp.Or(nearLimitAdvice[n.Kind], "Delete those that are not used."),
		})
	}
	return findings
}
