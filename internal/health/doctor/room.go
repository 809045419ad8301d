package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"skerry/internal/health"
)

// adviseOnRoom replaces the usual advice, to lower the retention, where that would free nothing.
func (f *Facts) adviseOnRoom(finding *health.Finding) {
	if r := f.Disk.Usage; r != nil && r.BudgetBytes > 0 && r.BudgetBytes < r.LeastBudgetBytes {
		finding.Evidence = append(finding.Evidence, "disk_budget leaves no room for records beside the journal and "+
			"the reserve, whose sizes were fixed at the first start.")
		finding.Advice = fmt.Sprintf("Raise disk_budget under [storage] to at least %s, plus the room that records "+
			"need, and reload. Deleting records cannot help.", health.Mebibytes(r.LeastBudgetBytes))
		return
	}
	f.adviseOnCompacted(finding)
	f.adviseOnHeld(finding)
	if f.Damage != nil && f.Damage.CatalogInDoubt {
		finding.Advice = "Retention and compaction are paused until you act on the finding data-lost. " + moreRoom
	}
}

const moreRoom = "For room meanwhile, remove other files from the volume, or raise disk_budget if it is set."

// adviseOnCompacted is for a disk whose largest topic has no retention.
func (f *Facts) adviseOnCompacted(finding *health.Finding) {
	if t := f.largestTopic(); t.OnlyCompacted && !t.Internal {
		finding.Advice = fmt.Sprintf(
			"%s is compacted, so retention does not apply to it. Its superseded records go by "+
				"themselves, unless min.compaction.lag.ms, an open transaction or a queue keeps them. "+
				"If that is not enough, "+
				"free the volume, or give up its oldest keys with cleanup.policy=compact,delete and a retention.bytes.",
			health.Quote(t.Name))
	}
}

var holders = [health.Holders]struct{ waitsFor, remedy string }{
	health.HeldForUpload:     {"to be uploaded to the bucket", "Get the uploads to the bucket to catch up."},
	health.HeldForForwarding: {"to be forwarded", "Get forwarding to catch up."},
	health.HeldForOldForward: {
		"for a [[forward]] section that is gone",
		"Put the [[forward]] section back, or give its records up with `skerry release-unsent`.",
	},
	health.HeldForQueue: {
		"for a queue to copy dead letters or delayed records", "Make sure that the dead-letter topic takes records.",
	},
}

// adviseOnHeld names whatever keeps a tenth of the records from retention, and changes the advice if half are kept.
func (f *Facts) adviseOnHeld(finding *health.Finding) {
	var local, held int64
	var byHolder health.Held
	for _, t := range f.Survey.Topics {
		local, held = local+t.LocalBytes, held+t.HeldBytes
		byHolder.Add(t.Held)
	}
	var remedies []string
	for holder, bytes := range byHolder {
		if bytes == 0 || bytes < local/10 {
			continue
		}
		most := slices.MaxFunc(f.Survey.Topics, func(a, b health.Topic) int {
			return cmp.Compare(a.Held[holder], b.Held[holder])
		})
		finding.Evidence = append(finding.Evidence,
			fmt.Sprintf("Retention may not delete %s that waits %s, of which %s is in %s.", health.Bytes(bytes),
				holders[holder].waitsFor, health.Bytes(most.Held[holder]), health.Quote(most.Name)))
		remedies = append(remedies, holders[holder].remedy)
	}
	if len(remedies) > 0 && held >= local/2 {
		finding.Advice = fmt.Sprintf("A lower retention frees none of the %s that waits. %s %s "+
			"To give up a topic's oldest records instead, set skerry.disk.full.policy=drop_oldest on it.",
			health.Bytes(held), strings.Join(remedies, " "), moreRoom)
	}
}
