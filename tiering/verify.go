package tiering

import (
	"context"
	"slices"
	"time"

	"skerry/internal/health"
	"skerry/storage"
	"skerry/tiering/internal/tier"
)

// Partition is what a log is to users.
type Partition struct {
	Topic string
	Index int32
}

// Verify reads every byte that the bucket holds of the site, and uploads again what the bucket has lost and the
// disk still has. It returns the offsets that it cannot vouch for. An error says nothing of the records.
func (t *Tier) Verify(ctx context.Context, progress health.Progress) ([]health.Unproven, error) {
	if progress == nil {
		progress = func(_, _ int64) {}
	}
	gaps, err := t.rounds.Verify(ctx, time.Now(), progress)
	return t.locate(gaps), err
}

// AcceptGaps gives up the records that neither the bucket nor the disk has, so that consumers can
// pass them, and returns their offsets. With no topics, it does so for all.
func (t *Tier) AcceptGaps(ctx context.Context, topics []string, progress health.Progress) ([]health.Unproven, error) {
	partitions := t.options.Partitions()
	chosen := func(id storage.LogID) bool { return len(topics) == 0 || slices.Contains(topics, partitions[id].Topic) }
	gaps, err := t.rounds.AcceptGaps(ctx, time.Now(), chosen, progress)
	return t.locate(gaps), err
}

func (t *Tier) locate(gaps []tier.Gap) (described []health.Unproven) {
	if len(gaps) == 0 {
		return nil
	}
	partitions := t.options.Partitions()
	for _, gap := range gaps {
		p := partitions[gap.Log]
		u := health.Unproven{Topic: p.Topic, Partition: p.Index, FirstOffset: gap.First, LastOffset: gap.Last}
		if u.Reason = gap.Reason; gap.OnDisk {
			u.Reason += ", but the disk has these records"
		}
		described = append(described, u)
	}
	return described
}
