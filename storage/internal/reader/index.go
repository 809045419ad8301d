package reader

import (
	"errors"
	"fmt"
	"skerry/protocol"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/index"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/slots"
)

func (sr *SegmentReader) chunkAt(position int64) (index.Chunk, error) {
	return sr.LookUp(func() (index.Chunk, error) { return sr.Search.ByPosition(position) })
}

func (sr *SegmentReader) chunkOf(offset int64) (index.Chunk, error) {
	return sr.LookUp(func() (index.Chunk, error) { return sr.Search.ByOffset(offset) })
}

func (sr *SegmentReader) chunkAfter(last index.Chunk) (index.Chunk, error) {
	return sr.LookUp(func() (index.Chunk, error) { return sr.Search.Next(last) })
}

// LookUp runs a search of the index. If the side file is damaged, it rebuilds the file and searches again.
func (sr *SegmentReader) LookUp(search func() (index.Chunk, error)) (index.Chunk, error) {
	seg := sr.Segment
	chunk, err := search()
	switch {
	case !errors.Is(err, slots.ErrDamaged):
		return chunk, seg.Failed(err)
	case sr.ReadOnly:
		return chunk, err
	case seg.Remote:
		return chunk, seg.Failed(sr.remote.Distrust(0, sr.Index.FileBytes(), err))
	}
	sr.reader.rebuildingIndex.Lock()
	defer sr.reader.rebuildingIndex.Unlock()
	damaged := func() bool {
		sr.Search.Reset(sr.Index, seg.Base, seg.IndexFile())
		chunk, err = search()
		return errors.Is(err, slots.ErrDamaged)
	}
	if !damaged() {
		return chunk, err // Another reader has rebuilt the file meanwhile.
	}
	if err := rebuildIndex(seg, sr.Index); err != nil {
		return chunk, seg.Failed(err)
	}
	if damaged() {
		return chunk, seg.Failed(fault.Damage(fmt.Errorf("%s: %w", seg.IndexName(), err)))
	}
	sr.reader.damage.NoteRepair(seg.Log.ID, seg.IndexName(),
		"The index was damaged or missing, and has been rebuilt from its segment.")
	return chunk, err
}

// rebuildIndex writes the side file of a view's index again, from the segment's batches.
func rebuildIndex(seg *segment.Segment, x index.Index) error {
	dir := seg.Log.Dir
	dir.CloseFiles(seg.IndexName())
	rebuilt := index.New(seg.Base)
	err := eachBatch(seg, seg.ReadAt, 0, x.StoredBytes(), func(b protocol.Batch) error {
		// A batch's own checksum leaves out its offset, and the checksum that covered the offset is lost.
		if b.BaseOffset() < rebuilt.End().Offset || b.LastOffset() >= x.End().Offset {
			return seg.Damaged(rebuilt.End().Position)
		}
		rebuilt.Add(b, x.End().AppendTime)
		return nil
	})
	if err != nil {
		return err
	}
	// The batches are sound, but they may be another segment's.
	var known index.Reader
	known.Reset(x, seg.Base, seg.IndexFile())
	if !known.AgreesWith(&rebuilt) {
		return seg.Damaged(0)
	}
	return dir.StoreIndex(seg.IndexName(), &rebuilt, rebuilt.Due(true))
}
