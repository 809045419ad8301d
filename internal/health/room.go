package health

import "fmt"

// Room is what the broker takes of its disk, and what a shortage has cost since it started.
type Room struct {
	UsedBytes   int64 `json:"used_bytes"`
	BudgetBytes int64 `json:"budget_bytes,omitempty"`
	// ReserveBytes is what is left of ReserveSizeBytes.
	ReserveBytes     int64 `json:"reserve_bytes"`
	ReserveSizeBytes int64 `json:"reserve_size_bytes"`
	// Full means that producers are refused, and Starved that checkpoints are waiting too.
	Full    bool `json:"full"`
	Starved bool `json:"starved"`

	Refusals       uint64 `json:"refused_writes"`
	EvictedBytes   uint64 `json:"evicted_bytes"`
	DroppedRanges  uint64 `json:"dropped_ranges"`
	DroppedRecords uint64 `json:"dropped_records"`
	DroppedBytes   uint64 `json:"dropped_bytes"`
}

func fullDisk(f *Facts) []Finding {
	r := f.Disk.Room
	if r == nil || !r.Full && !r.Starved {
		return nil
	}
	finding := Finding{
		Rule: "disk-full", Severity: Critical, What: "The disk is full, and producers are refused",
		Evidence: []string{
			fmt.Sprintf("The data directory takes %s, and %s been refused.", Bytes(r.UsedBytes), has(Count(r.Refusals, "write"), r.Refusals)),
			fmt.Sprintf("%s of %s is left in the reserve for offset commits and deletions.", Bytes(r.ReserveBytes), Bytes(r.ReserveSizeBytes)),
		},
		Advice: "Delete records or topics, lower their retention, or free the volume. The broker resumes by itself, and nothing that it acknowledged is lost.",
	}
	f.adviseOnCompacted(&finding)
	if r.BudgetBytes > 0 {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("disk_budget under [storage] is %s, and a reload can raise it.", Bytes(r.BudgetBytes)))
	}
	if r.Starved {
		finding.What = "The disk is full, and the reserve is spent"
		finding.Advice = "Another program has taken even what the broker freed. Remove its files. Offset commits go on only until the journal is full or the broker restarts."
	}
	return []Finding{finding}
}

func has(subject string, count uint64) string {
	if count == 1 {
		return subject + " has"
	}
	return subject + " have"
}
