package hint

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"skerry/internal/forward/filter"
	"skerry/internal/forward/localstore"
	"skerry/internal/forward/position"
	"skerry/storage"
)

// Prefix begins the key of each hint in the local store.
const Prefix = "sent/"

// A Hint is a local copy of a topic's positions, which may lag. It lets a box that boots without its uplink
// tell its backlog, and expire what it has sent. Like a position, it counts only as far as its run is this box's.
type Hint struct {
	// PositionsTopicID is the id of the positions topic.
	PositionsTopicID string        `json:"book"`
	Partitions       []Partition   `json:"partitions"`
	Filter           filter.Filter `json:"filter,omitzero"`
	// OrphanedAt is when no section was found to take the topic there. Released means that nothing is held for it.
	OrphanedAt int64 `json:"orphaned_at,omitempty"`
	Released   bool  `json:"released,omitempty"`
}

type Partition struct {
	Incarnation string `json:"run,omitempty"`
	Offset      int64  `json:"offset,omitempty"`
	// Offered is the run of a position that the upstream may have in place of this one.
	Offered string `json:"offered,omitempty"`
	position.Coverage
	TruncatedAt *int64          `json:"cut,omitempty"`
	Missing     position.Ranges `json:"missing,omitempty"`
	Lost        position.Ranges `json:"lost,omitempty"`

	Began       int64         `json:"began,omitempty"`
	Reported    int64         `json:"reported,omitempty"`
	PastFilters []filter.Past `json:"past_filters,omitempty"`
}

// Name names the hint of a topic that is forwarded to an upstream topic through a broker.
func Name(topicID [16]byte, upstreamTopic, broker string) string {
	return localstore.IDText(topicID) + "/" + upstreamTopic + "/" + broker
}

// Brokers returns the addresses in the names of the hints, in order.
func Brokers(n localstore.Table) []string {
	brokers := map[string]bool{}
	for name := range n.All() {
		rest, isHint := strings.CutPrefix(name, Prefix)
		if parts := strings.SplitN(rest, "/", 3); isHint && len(parts) == 3 {
			brokers[parts[2]] = true
		}
	}
	return slices.Sorted(maps.Keys(brokers))
}

// Incarnations returns a function that lists the runs which the hints name in a partition.
func Incarnations(n localstore.Table) func(topicID string, partition int) []string {
	byTopic := map[string][]Hint{}
	for name := range n.All() {
		var h Hint
		if rest, isHint := strings.CutPrefix(name, Prefix); isHint && n.Load(name, &h) {
			topicID, _, _ := strings.Cut(rest, "/")
			byTopic[topicID] = append(byTopic[topicID], h)
		}
	}
	return func(topicID string, partition int) (runs []string) {
		for _, h := range byTopic[topicID] {
			if partition < len(h.Partitions) {
				noted := h.Partitions[partition]
				runs = append(runs, noted.Incarnation, cmp.Or(noted.Offered, noted.Incarnation))
			}
		}
		return runs
	}
}

func (h *Hint) unsent(partitions []*storage.Log) map[*storage.Log]int64 {
	unsent := map[*storage.Log]int64{}
	for p, log := range partitions {
		if unsent[log] = 0; p < len(h.Partitions) {
			unsent[log] = h.Partitions[p].Lost.FirstOr(h.Partitions[p].Offset)
		}
	}
	return unsent
}
