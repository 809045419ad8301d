package restore

import (
	"fmt"

	"skerry/storage"
)

// Reconstructed is a restored partition whose state was worked out from its records.
type Reconstructed struct {
	// Topic is empty for one of the broker's own logs that belongs to no topic.
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition"`
	// It holds the offsets from StartOffset up to EndOffset.
	StartOffset int64 `json:"start_offset"`
	EndOffset   int64 `json:"end_offset"`
}

func (r Reconstructed) String() string {
	name := "one of the broker's own logs"
	if r.Topic != "" {
		name = fmt.Sprintf("%s partition %d", r.Topic, r.Partition)
	}
	if r.StartOffset == r.EndOffset {
		return fmt.Sprintf("%s: no records, and the next offset is %d, which may have been used before",
			name, r.EndOffset)
	}
	return fmt.Sprintf("%s: offsets %d to %d", name, r.StartOffset, r.EndOffset-1)
}

func (r *restorer) describeReconstructed(logs []storage.LogID) (all []Reconstructed) {
	places := r.state.Locate(logs...)
	for _, id := range logs {
		if l := r.node.Store.Log(id); l != nil {
			bounds := l.Bounds()
			all = append(all, Reconstructed{places[id].Topic, places[id].Partition, bounds.Start, bounds.End})
		}
	}
	return all
}
