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

// A Hint is a local copy of a topic's positions, which may lag. Like a position, it is trusted only as far as its
// incarnation is in this box's history.
type Hint struct {
	// PositionsTopicID is the id of the positions topic.
	PositionsTopicID string        `json:"book"`
	Partitions       []Partition   `json:"partitions"`
	Filter           filter.Filter `json:"filter,omitzero"`
	// OrphanedAt is when the hint was first found to have no section. Released means that its records are no longer
	// held.
	OrphanedAt int64 `json:"orphaned_at,omitempty"`
	Released   bool  `json:"released,omitempty"`
}

// Partition is the part of a Hint for one partition.
type Partition struct {
	Incarnation string `json:"run,omitempty"`
	Offset      int64  `json:"offset,omitempty"`
	// Offered is the incarnation of a position that the upstream may have in place of this one.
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

// Incarnations returns a function that lists the incarnations which the hints name in a partition.
func Incarnations(n localstore.Table) func(topicID string, partition int) []string {
	byTopic := map[string][]Hint{}
	for name := range n.All() {
		var h Hint
		if rest, isHint := strings.CutPrefix(name, Prefix); isHint && n.Load(name, &h) {
			topicID, _, _ := strings.Cut(rest, "/")
			byTopic[topicID] = append(byTopic[topicID], h)
		}
	}
	return func(topicID string, partition int) (incarnations []string) {
		for _, h := range byTopic[topicID] {
			if partition < len(h.Partitions) {
				noted := h.Partitions[partition]
				incarnations = append(incarnations, noted.Incarnation, cmp.Or(noted.Offered, noted.Incarnation))
			}
		}
		return incarnations
	}
}

func (h *Hint) unsent(partitions []*storage.Log) map[*storage.Log]int64 {
	unsent := map[*storage.Log]int64{}
	for p, log := range partitions {
		unsent[log] = 0
		if p < len(h.Partitions) {
			unsent[log] = h.Partitions[p].Lost.FirstOr(h.Partitions[p].Offset)
		}
	}
	return unsent
}
