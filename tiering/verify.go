package tiering

import (
	"context"
	"slices"
	"time"

	"skerry/internal/health"
	"skerry/storage"
)

// Partition is the topic and index by which users know a log.
type Partition struct {
	Topic string
	Index int32
}

// Verify reads every byte that the bucket holds of the site, and uploads again what the bucket has lost and the disk
// still has. It returns the offsets that remain unreadable. An error does not mean that records are lost.
func (t *Tier) Verify(ctx context.Context, progress health.Progress) ([]health.Unproven, error) {
	ctx, done, err := t.beginCall(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if progress == nil {
		progress = func(_, _ int64) {}
	}
	gaps, err := t.verify(ctx, time.Now(), progress)
	return t.locate(gaps), err
}

// AcceptGaps gives up the records that neither the bucket nor the disk has, so that consumers can
// pass them, and returns their offsets. With no topics, it does so for all.
func (t *Tier) AcceptGaps(ctx context.Context, topics []string, progress health.Progress) ([]health.Unproven, error) {
	ctx, done, err := t.beginCall(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	partitions := t.partitions()
	chosen := func(id storage.LogID) bool { return len(topics) == 0 || slices.Contains(topics, partitions[id].Topic) }
	gaps, err := t.acceptGaps(ctx, time.Now(), chosen, progress)
	return t.locate(gaps), err
}

// Inspect returns the records that the bucket has lost, for a store that a dry run has restored. It writes nothing.
func (t *Tier) Inspect(ctx context.Context) ([]health.Unproven, error) {
	ctx, done, err := t.beginCall(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	a := t.newAuditor()
	m, err := a.LoadNewest(ctx, 1)
	if m == nil {
		return nil, err
	}
	faults, err := a.Scrub(ctx, m, nil)
	return t.locate(t.gapsOf(faults)), err
}

// Gaps returns all the offsets that the bucket is known to have lost, without I/O.
func (t *Tier) Gaps() []health.Unproven { return t.locate(t.gaps()) }

func (t *Tier) gaps() []logGap {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.findings.gaps
}

// locate describes gaps by topic and partition.
func (t *Tier) locate(gaps []logGap) (described []health.Unproven) {
	if len(gaps) == 0 {
		return nil
	}
	partitions := t.partitions()
	for _, gap := range gaps {
		p := partitions[gap.Log]
		u := health.Unproven{Topic: p.Topic, Partition: p.Index, FirstOffset: gap.First, LastOffset: gap.Last}
		u.Reason = gap.Reason
		if gap.OnDisk {
			u.Reason += ", but the disk has these records"
		}
		described = append(described, u)
	}
	return described
}
