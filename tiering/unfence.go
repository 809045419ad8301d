package tiering

import (
	"context"
	"time"

	"skerry/storage"
	"skerry/tiering/internal/writer"
)

// Unfenced is what taking a site back costs. Both maps count bytes of records by log.
type Unfenced struct {
	// WasFenced is false if the site was this box's all along.
	WasFenced bool
	// Dropped is what only the other box uploaded. The bucket gives it up.
	Dropped map[storage.LogID]int64
	// Missing had left this box's disk, and the other box has deleted it from the bucket.
	Missing map[storage.LogID]int64
}

// ErrWouldDrop comes with an Unfenced that says what would be dropped.
var ErrWouldDrop = writer.ErrWouldDrop

// Unfence takes the site back from the box that fenced this one. Only with force does it drop that box's records.
func (t *Tier) Unfence(ctx context.Context, force bool) (Unfenced, error) {
	result, err := t.rounds.Unfence(ctx, time.Now(), force)
	return Unfenced(result), err
}
