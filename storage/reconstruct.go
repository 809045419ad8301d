package storage

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/protocol"
	"skerry/storage/internal/producers"
	"skerry/storage/internal/transactions"
)

// reconstructedSpan is how far back from a log's last record its batches are read.
// It is how long producers are remembered by default, and longer than a transaction stays open.
const reconstructedSpan = 24 * time.Hour

// ReconstructState works out an image's State from its segments, which it reads from the second tier.
// Earlier is an older State, or empty. A segment whose read fails with a lasting error is passed over.
func (s *Store) ReconstructState(image LogImage, earlier []byte, lasting func(error) bool) ([]byte, error) {
	l, err := s.outline(image, earlier)
	if err != nil {
		return nil, fmt.Errorf("log %x: %w", int64(image.ID), err)
	}
	stored := l.segments[:len(l.segments)-1]
	for _, seg := range stored {
		since := stored[len(stored)-1].index.End().AppendTime - reconstructedSpan.Milliseconds()
		if seg.index.End().AppendTime < since {
			continue
		}
		if err := l.relearn(seg, since); err != nil && !isDamage(err) && !lasting(err) {
			return nil, fmt.Errorf("read log %x from offset %d: %w", int64(l.id), seg.base, err)
		}
	}
	l.segments = l.segments[len(stored):]
	return l.appendState(nil), nil
}

// outline returns a log that is in no store's table, with the image's segments and an empty one after them.
func (s *Store) outline(image LogImage, earlier []byte) (l *Log, err error) {
	l = &Log{store: s, config: &noConfig, id: image.ID, epochs: []epoch{{}}}
	var end int64
	if len(earlier) > 0 {
		if l, err = s.decodeLog(image.ID, earlier); err != nil {
			return nil, err
		}
		end = l.next()
		l.segments, l.producers, l.open = nil, producers.Table{}, transactions.Open{}
	}
	for _, stored := range image.Segments {
		r := kbin.Reader{Src: stored.State}
		seg := l.decodeSegment(&r, true)
		if err := r.Complete(); err != nil {
			return nil, err
		}
		seg.inRemote()
		// The mender leaves a replaced segment alone.
		l.segments, end = append(l.segments, seg.replaced()), max(end, seg.index.End().Offset)
	}
	l.segments = append(l.segments, l.newSegment(end, 0))
	l.start = max(l.start, l.segments[0].base)
	return l, nil
}

// relearn notes the epochs, open transactions and recent producers of a segment. It does I/O.
func (l *Log) relearn(seg *segment, since int64) error {
	var position int64
	return seg.scanFrom(atOffset(seg.base), func(b protocol.Batch) error {
		if b.LeaderEpoch() > l.epoch() {
			l.epochs = append(l.epochs, epoch{number: b.LeaderEpoch(), start: b.BaseOffset()})
		}
		if b.IsTransactional() && b.Count() > 0 {
			l.open.Add(b, position)
		}
		if b.ProducerID() >= 0 && (b.MaxTimestamp() >= since || b.IsTransactional()) {
			l.producers.Add(b, seg.index.End().AppendTime)
		}
		position += int64(len(b))
		return nil
	})
}

// LocalFrom returns the position from which the disk had a stream's bytes when the snapshot was taken.
func (image *SegmentImage) LocalFrom(stream Stream) int64 {
	parts := image.parts()
	if len(parts) == 0 {
		return image.Bytes[stream]
	}
	return parts[0].start(stream)
}
