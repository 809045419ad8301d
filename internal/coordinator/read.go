package coordinator

import (
	"context"

	"skerry/protocol"
	"skerry/storage"
)

// ReadBatch returns the batch that begins at an offset, and is durable by seq at the latest.
// It returns nil if compaction or damage has taken it. The caller must hold no shared lock.
func (b *Base) ReadBatch(ctx context.Context, offset int64, seq storage.Seq) (protocol.Batch, error) {
	log := b.StateLog()
	if offset >= log.Bounds().End {
		if err := b.store.Wait(ctx, seq); err != nil {
			return nil, err
		}
	}
	read, err := log.Read(offset, 1, true)
	if err != nil {
		return nil, err
	}
	defer read.Records.Release()
	if read.Pending {
		return nil, storage.ErrPending
	}
	if read.Records.Len() == 0 {
		return nil, nil
	}
	batch := make(protocol.Batch, read.Records.Len())
	if err := read.Records.ReadAt(batch, 0); err != nil || batch.BaseOffset() != offset {
		return nil, err
	}
	return batch[:batch.Size()], nil
}
