package remote

import (
	"context"
	"errors"
	"fmt"
	"skerry/storage/internal/producers"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
)

// Adopt takes over logs whose segments are all in the remote tier. They go on
// in a new leader epoch, which tells clients that offsets may be reused.
func (t *Tier) Adopt(ctx context.Context, images []LogImage) error {
	return t.install(ctx, images, func(l *segment.Log) { l.Partition.RaiseEpoch(t.writer.Identity.FirstBoot) })
}

// Mirror creates or moves on logs that show another store's, in one commit if that can hold
// them. They take no records and have no policy of their own.
func (t *Tier) Mirror(ctx context.Context, images []LogImage) error {
	return t.install(ctx, images, func(l *segment.Log) { l.Mirrored, l.Partition.Producers = true, producers.Table{} })
}

func (t *Tier) install(ctx context.Context, images []LogImage, adapt func(*segment.Log)) error {
	logs := make([]writer.LogState, len(images))
	for i, image := range images {
		l, err := t.decodeImage(image)
		if err != nil {
			return fmt.Errorf("log %x: %w", int64(image.ID), err)
		}
		adapt(l)
		logs[i] = writer.LogState{ID: image.ID, State: l.AppendState(nil)}
	}
	return t.writer.Install(ctx, logs)
}

// scratchLog returns a log that is in no store's table, and so needs no lock.
func (t *Tier) scratchLog(id segment.LogID) *segment.Log {
	l := new(segment.Log)
	l.Init(t.dir, id)
	return l
}

func (t *Tier) decodeImage(image LogImage) (*segment.Log, error) {
	if len(image.State) == 0 {
		return nil, errors.New(
			"the bucket lacks its state: upgrade the site's broker, which puts it back, or restore the site")
	}
	l := t.scratchLog(image.ID)
	if err := l.Decode(image.State); err != nil {
		return nil, err
	}
	for _, page := range image.Producers {
		if err := l.Partition.Producers.AddPage(page.Data); err != nil {
			return nil, err
		}
	}
	segments, err := decodeSegments(l, image.Segments)
	if err != nil {
		return nil, err
	}
	l.Segments, l.TieredEnd = slices.Concat(segments, l.Segments), l.Partition.Next
	for i, seg := range segments {
		if seg.End() > l.Segments[i+1].Base {
			return nil, fmt.Errorf("its segments overlap at offset %d", l.Segments[i+1].Base)
		}
	}
	return l, nil
}

func decodeSegments(l *segment.Log, images []SegmentImage) (segments []*segment.Segment, err error) {
	segments = make([]*segment.Segment, len(images))
	for i := 0; i < len(images) && err == nil; i++ {
		segments[i], err = l.DecodeRemote(images[i].State)
	}
	return segments, err
}
