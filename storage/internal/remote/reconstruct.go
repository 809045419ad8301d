package remote

import (
	"fmt"
	"skerry/protocol"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/partition"
	"skerry/storage/internal/producers"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/transactions"
	"time"
)

// reconstructedSpan is how far back from a log's last record its batches are read.
// It is how long producers are remembered by default, and longer than a transaction stays open.
const reconstructedSpan = 24 * time.Hour

// ReconstructState works out an image's State from its segments, which it reads from the remote tier.
// Earlier is an older State, or empty. A segment whose read fails with a lasting error is passed over.
func (t *Tier) ReconstructState(image LogImage, earlier []byte, lasting func(error) bool) ([]byte, error) {
	l, err := t.outline(image, earlier)
	if err != nil {
		return nil, fmt.Errorf("log %x: %w", int64(image.ID), err)
	}
	stored := l.Segments[:len(l.Segments)-1]
	for _, seg := range stored {
		since := stored[len(stored)-1].Index.End().AppendTime - reconstructedSpan.Milliseconds()
		if seg.Index.End().AppendTime < since {
			continue
		}
		if err := t.relearn(seg, since); err != nil && !fault.IsDamage(err) && !lasting(err) {
			return nil, fmt.Errorf("read log %x from offset %d: %w", int64(l.ID), seg.Base, err)
		}
	}
	l.Segments = l.Segments[len(stored):]
	return l.AppendState(nil), nil
}

// outline returns a scratch log with the image's segments, and an empty one after them.
func (t *Tier) outline(image LogImage, earlier []byte) (l *segment.Log, err error) {
	l = t.scratchLog(image.ID)
	if len(earlier) == 0 {
		l.Partition.Epochs = partition.Epochs{{}}
	} else if err := l.Decode(earlier); err != nil {
		return nil, err
	}
	l.Partition.Producers, l.Partition.Open = producers.Table{}, transactions.Open{}
	if l.Segments, err = decodeSegments(l, image.Segments); err != nil {
		return nil, err
	}
	end := l.Partition.Next
	for _, seg := range l.Segments {
		seg.Retire() // Repair leaves a retired segment alone.
		end = max(end, seg.End())
	}
	l.AddSegment(l.NewSegment(end, 0))
	l.Partition.Start = max(l.Partition.Start, l.Segments[0].Base)
	return l, nil
}

// relearn notes the epochs, open transactions and recent producers of a segment.
func (t *Tier) relearn(seg *segment.Segment, since int64) error {
	l, p := seg.Log, &seg.Log.Partition
	var position int64
	return t.reader.ScanSegment(seg, seg.Base, func(b protocol.Batch) error {
		if b.LeaderEpoch() > l.Epoch() {
			p.Epochs = append(p.Epochs, partition.Epoch{Number: b.LeaderEpoch(), Start: b.BaseOffset()})
		}
		l.NoteTransaction(b, position)
		p.Add(b)
		l.Show(p.Watermarks()) // This forgets where the transactions that have ended began.
		if b.ProducerID() >= 0 && (b.MaxTimestamp() >= since || b.IsTransactional()) {
			p.Producers.Add(b, seg.Index.End().AppendTime)
		}
		position += int64(len(b))
		return nil
	})
}
