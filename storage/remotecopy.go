package storage

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/storage/internal/index"
	"skerry/storage/internal/slots"
)

// StreamRange is the bytes of one of a segment's streams from From up to To.
type StreamRange struct {
	Segment SegmentID `json:"segment"`
	Stream  Stream    `json:"stream"`
	From    int64     `json:"from"`
	To      int64     `json:"to"`
}

// Overlaps reports whether the range has a byte in common with from..to.
func (r StreamRange) Overlaps(from, to int64) bool { return r.From < to && from < r.To }

// MissingError is a Remote's answer to a read of which it is known to lack the bytes from Position on.
type MissingError struct{ Position int64 }

func (MissingError) Error() string {
	return "the bucket has lost these records; `skerry doctor` says what to do"
}

// ErrSideFile means that the second tier's copy of a side file fails its checksums.
var ErrSideFile = slots.ErrDamaged

// piecesOf returns the head that has an id and its pieces, or nothing. It needs the lock.
func (s *Store) piecesOf(id SegmentID) []*segment {
	l := s.logs[id.Log]
	if l == nil {
		return nil
	}
	head := l.indexAfter(id.Base) - 1
	if head < 0 || l.segments[head].id() != id || l.segments[head].origin > 0 {
		return nil
	}
	end := head + 1
	for end < len(l.segments) && l.segments[end].origin > 0 {
		end++
	}
	return l.segments[head:end]
}

// LocalFrom returns the position from which the disk has each stream of a segment, and whether a log has the segment.
func (s *Store) LocalFrom(id SegmentID) (from [StreamCount]int64, inLog bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pieces := s.piecesOf(id)
	if len(pieces) > 0 && pieces[0].remote {
		from = pieces[0].streamBytes()
	}
	return from, len(pieces) > 0
}

// RemoteCopy checks what the second tier has of a segment, without the disk. Its methods do I/O.
type RemoteCopy struct {
	segment *segment
	index   index.Reader
	streams [StreamCount]io.ReaderAt
	// end is the offset after all that the streams may hold, which can be more than the state describes.
	end int64
}

// OpenCopy takes a SegmentImage's State and its streams. With no state, it describes what has left the disk.
func (s *Store) OpenCopy(id SegmentID, state []byte, streams [StreamCount]io.ReaderAt) (*RemoteCopy, error) {
	l := &Log{store: s, config: &noConfig, id: id.Log}
	c := &RemoteCopy{segment: l.newSegment(id.Base, id.Generation), streams: streams}
	s.mu.Lock()
	if pieces := s.piecesOf(id); len(pieces) > 0 {
		c.end = pieces[len(pieces)-1].index.End().Offset
		if len(state) == 0 && pieces[0].remote {
			state = pieces[0].appendState(nil)
		}
	}
	s.mu.Unlock()
	if len(state) > 0 {
		r := kbin.Reader{Src: state}
		c.segment = l.decodeSegment(&r, true)
		if err := r.Complete(); err != nil {
			return nil, err
		}
	}
	c.end = max(c.end, c.segment.index.End().Offset)
	c.index.Reset(c.segment.index, id.Base, streams[IndexStream])
	return c, nil
}

// Bytes is how much of a stream the state describes.
func (c *RemoteCopy) Bytes(stream Stream) int64 { return c.segment.streamBytes()[stream] }

// CheckData reads the stretches that overlap from..to, and tells bad of each that fails its checksum.
func (c *RemoteCopy) CheckData(from, to int64, bad func(from, to int64) error) error {
	if to = min(to, c.segment.size()); from >= to {
		return nil
	}
	buffer := make([]byte, min(2*index.StretchBytes, c.segment.size()))
	st, err := c.index.ByPosition(from)
	for ; err == nil; st, err = c.index.Next(st) {
		checksum := crc32.New(castagnoli)
		_, err := io.CopyBuffer(checksum, stretch{Stretch: st}.section(c.streams[DataStream]), buffer)
		if err == nil && checksum.Sum32() != st.End.Checksum {
			err = bad(st.Start.Position, st.End.Position)
		}
		if err != nil || st.End.Position >= to {
			return err
		}
	}
	return err
}

// CheckAborts reads the whole index of aborts.
func (c *RemoteCopy) CheckAborts() error { return c.segment.aborts.Check(c.streams[AbortsStream]) }

// Offsets returns those that cannot be read without a range. Every read may need any part of a side file.
func (c *RemoteCopy) Offsets(r StreamRange) OffsetRange {
	described := c.segment.index.End()
	offsets := OffsetRange{First: c.segment.base, Last: described.Offset - 1}
	if r.To > c.Bytes(r.Stream) {
		offsets.Last = c.end - 1
	}
	if r.Stream != DataStream {
		return offsets
	}
	if r.From >= described.Position {
		offsets.First = described.Offset
	} else if st, err := c.index.ByPosition(r.From); err == nil {
		offsets.First = st.Start.Offset
	}
	if r.To <= described.Position {
		if st, err := c.index.ByPosition(r.To - 1); err == nil {
			offsets.Last = st.End.Offset - 1
		}
	}
	return offsets
}

// MendRemote writes a segment that only the second tier has again, without the batches that fail their checksums.
func (s *Store) MendRemote(ctx context.Context, id SegmentID) error {
	s.mu.Lock()
	pieces := slices.Clone(s.piecesOf(id))
	s.mu.Unlock()
	if len(pieces) == 0 || !pieces[0].remote {
		return nil
	}
	if err := pieces[0].mend(ctx, false); !errors.Is(err, errDeleted) {
		return err
	}
	return nil
}

// AcceptLosses takes what mending a segment has cost off the ledger's list, and returns the offsets. They still count.
func (s *Store) AcceptLosses(ctx context.Context, id SegmentID) (lost []OffsetRange, err error) {
	name := segmentStem(id.Log, id.Base, id.Generation) + dataSuffix
	err = s.amendLedger(ctx, func(g *Ledger) {
		g.Incidents = slices.DeleteFunc(slices.Clone(g.Incidents), func(d Damage) bool {
			accepted := d.File == name && !d.Repaired
			if accepted && d.exact != nil {
				lost = append(lost, d.exact...)
			} else if accepted {
				lost = append(lost, d.Lost...)
			}
			return accepted
		})
	})
	return lost, err
}
