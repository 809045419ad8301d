package health

import (
	"fmt"
	"strings"
)

func memoryOverLimit(f *Facts) []Finding {
	resident, limit := f.Memory.ResidentBytes, f.Memory.LimitBytes
	if resident == nil || *resident <= limit+limit/10 {
		return nil
	}
	evidence := []string{fmt.Sprintf("%s is resident, and the limit is %s.", Bytes(*resident), Bytes(limit))}
	if f.Topics != nil {
		evidence = append(evidence, fmt.Sprintf("It holds %s and %s.", Count(f.Topics.Partitions, "partition"), Count(f.Groups.Count, "group")))
	}
	return []Finding{{
		Rule: "memory-over-limit", Severity: Warning,
		What:     "The broker uses more memory than memory_limit",
		Evidence: evidence,
		Advice:   "Raise memory_limit, or delete topics and groups that are not used. Their state cannot be held back as requests are.",
	}}
}

func connectionsNearLimit(f *Facts) []Finding {
	open, limit := f.Broker.Connections, f.Broker.MaxConnections
	if limit == 0 || open*10 < limit*9 {
		return nil
	}
	return []Finding{{
		Rule: "connections-near-limit", Severity: Warning,
		What:     "The broker is about to refuse connections",
		Evidence: []string{fmt.Sprintf("%d are open, and it accepts %d.", open, limit)},
		Advice:   "Look for a program that makes clients and never closes them (ss -tnp). Otherwise raise memory_limit or max.connections, and the limit on open files.",
	}}
}

func restartNeeded(f *Facts) []Finding {
	if len(f.Broker.RestartKeys) == 0 {
		return nil
	}
	return []Finding{{
		Rule: "restart-needed", Severity: Notice,
		What:     "Some changes to the configuration wait for a restart",
		Evidence: []string{"A reload cannot change " + strings.Join(f.Broker.RestartKeys, ", ") + "."},
		Advice:   "Restart the broker at a time that suits its clients. Otherwise they take effect at the next power cut.",
	}}
}
