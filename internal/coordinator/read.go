package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"skerry/internal/catalog"
	"skerry/protocol"
	"skerry/storage"
)

// ErrStopScan is returned by a visitor to end a Scan early, without an error.
var ErrStopScan = errors.New("the scan has been stopped")

// Load visits every stored batch in order, at start-up.
func (s *Shell) Load(visit func(protocol.Batch) error) error {
	if err := s.Scan(0, visit); err != nil {
		return fmt.Errorf("read %s: %w (nothing was deleted)", s.topic, err)
	}
	return nil
}

// Scan visits the durable batches in order from an offset, until visit returns an error.
func (s *Shell) Scan(from int64, visit func(protocol.Batch) error) error {
	log := s.Log()
	if log == nil {
		return nil
	}
	if err := log.Scan(from, visit); !errors.Is(err, ErrStopScan) {
		return err
	}
	return nil
}

// Records calls apply for each record of a batch, and holds the policy for a record that apply cannot decode.
//
// A record in a newer format, for which apply returns catalog.ErrNewer, is an error: the newer version can still use
// the state, and going on would overwrite it. Any other bad record is skipped, so that it does not keep an unattended
// broker from starting, and is reported: see OnSkip. Each coordinator must make the loss of that record safe.
func (s *Shell) Records(batch protocol.Batch, apply func(key, value []byte) error) error {
	if batch.IsControl() {
		return nil // A client may add an internal topic to a transaction, which leaves a marker in it.
	}
	var newer error
	err := batch.Records(func(r protocol.Record) bool {
		switch err := apply(r.Key, r.Value); {
		case errors.Is(err, catalog.ErrNewer):
			newer = fmt.Errorf("the record at offset %d: %w", r.Offset, err)
		case err != nil:
			s.Skip(r.Offset, err)
		}
		return newer == nil
	})
	return cmp.Or(newer, err)
}

// ReadBatch returns the batch that begins at an offset, and is durable by seq at the latest.
// It returns nil if compaction or damage has removed the batch.
// It may wait for the disk, so the caller must not hold its coordinator's lock.
func (s *Shell) ReadBatch(ctx context.Context, offset int64, seq storage.Seq) (protocol.Batch, error) {
	log := s.Log()
	if offset >= log.Bounds().End {
		if err := s.store.Wait(ctx, seq); err != nil {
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
