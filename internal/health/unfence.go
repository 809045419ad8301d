package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Unfenced is the answer to POST /api/unfence.
type Unfenced struct {
	// WasFenced is false if there was nothing to do.
	WasFenced bool `json:"was_fenced"`
	// Dropped was uploaded only by the other box. Missing is this box's, and the other has deleted it from the bucket.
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
