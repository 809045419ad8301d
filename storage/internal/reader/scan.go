package reader

import (
	"skerry/protocol"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
)

// Scan visits a log's durable batches in order, from the one that holds an offset, or from the log's start. It
// waits for the remote tier. If it meets damage on the disk, it also returns the damaged segment.
func (r *Reader) Scan(l *segment.Log, from int64, visit func(protocol.Batch) error) (*segment.Segment, error) {
	segments, bounds := l.RetainSegments()
	defer segment.ReleaseAll(segments)
	for _, seg := range segments {
		if err := r.ScanSegment(seg, max(from, bounds.Start), visit); fault.IsDamage(err) && !seg.Remote {
			return seg, err
		} else if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// ScanSegment visits a retained segment's durable batches, from the first that ends after an offset.
func (r *Reader) ScanSegment(seg *segment.Segment, from int64, visit func(protocol.Batch) error) error {
	sr := r.Open(seg.LockedView())
	defer sr.Close()
	if sr.Index.End().Offset <= from {
		return nil
	}
	position, err := sr.seek(from)
	if err != nil {
		return err
	}
	return sr.scan(position, visit)
}

// scan visits the durable batches from a position on.
func (sr *SegmentReader) scan(from int64, visit func(protocol.Batch) error) error {
	return eachBatch(sr.Segment, sr.readVerified, from, sr.Durable, visit)
}

// readVerified verifies a range, and then reads it.
func (sr *SegmentReader) readVerified(buf []byte, position int64) (int, error) {
	if _, err := sr.Verify(position, position+int64(len(buf))); err != nil {
		return 0, err
	}
	return sr.ReadAt(buf, position)
}

// eachBatch reads the batches between two positions, and checks each one's own checksum.
func eachBatch(
	seg *segment.Segment, readAt func([]byte, int64) (int, error), from, to int64, visit func(protocol.Batch) error,
) error {
	var buffer []byte
	for size := int64(segment.ScanBytes); from < to; {
		if size = min(size, to-from); size > int64(len(buffer)) {
			buffer = make([]byte, size)
		}
		rest := protocol.Batch(buffer[:size])
		if _, err := readAt(rest, from); err != nil {
			return err
		}
		for ; segment.StartsWithBatch(rest); rest = rest[rest.Size():] {
			if !rest.ChecksumOK() {
				return seg.Damaged(from)
			}
			if err := visit(rest[:rest.Size()]); err != nil {
				return err
			}
			from += int64(rest.Size())
		}
		size = segment.ScanBytes
		if len(rest) >= protocol.BatchHeaderSize {
			size = max(size, int64(rest.Size()))
			if rest.Size() < protocol.BatchHeaderSize || int64(rest.Size()) > to-from {
				return seg.Damaged(from)
			}
		} else if from < to && to-from < protocol.BatchHeaderSize {
			return seg.Damaged(from)
		}
	}
	return nil
}
