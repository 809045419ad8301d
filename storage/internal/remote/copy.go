package remote

import (
	"hash/crc32"
	"io"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/index"
	"skerry/storage/internal/segment"
)

// StreamRange is the bytes of one of a segment's streams from From up to To.
type StreamRange struct {
	Segment segment.ID     `json:"segment"`
	Stream  segment.Stream `json:"stream"`
	From    int64          `json:"from"`
	To      int64          `json:"to"`
}

// Overlaps reports whether the range has a byte in common with from..to.
func (r StreamRange) Overlaps(from, to int64) bool { return r.From < to && from < r.To }

// Copy checks what the remote tier has of a segment, without the disk. Its methods do I/O.
type Copy struct {
	segment *segment.Segment
	index   index.Reader
	streams [segment.StreamCount]io.ReaderAt
	// end is the offset after all that the streams may hold, which can be more than the state describes.
	end int64
}

// OpenCopy takes a SegmentImage's State and its streams. With no state, it describes what has left the disk.
func (t *Tier) OpenCopy(id segment.ID, state []byte, streams [segment.StreamCount]io.ReaderAt) (c *Copy, err error) {
	l := t.scratchLog(id.Log)
	c = &Copy{segment: l.NewSegment(id.Base, id.Generation), streams: streams}
	t.withChain(id, func(chain []*segment.Segment) {
		c.end = chain[len(chain)-1].End()
		if len(state) == 0 && chain[0].Remote {
			state = chain[0].AppendState(nil)
		}
	})
	if len(state) > 0 {
		if c.segment, err = l.DecodeRemote(state); err != nil {
			return nil, err
		}
	}
	c.end = max(c.end, c.segment.End())
	c.index.Reset(c.segment.Index, id.Base, streams[segment.IndexStream])
	return c, nil
}

// Bytes is how much of a stream the state describes.
func (c *Copy) Bytes(stream segment.Stream) int64 { return c.segment.StreamBytes()[stream] }

// CheckData reads the chunks that overlap from..to, and tells bad of each that fails its checksum.
func (c *Copy) CheckData(from, to int64, bad func(from, to int64) error) error {
	if to = min(to, c.segment.Size()); from >= to {
		return nil
	}
	buffer := make([]byte, min(2*index.ChunkBytes, c.segment.Size()))
	chunk, err := c.index.ByPosition(from)
	for ; err == nil; chunk, err = c.index.Next(chunk) {
		checksum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		_, err := io.CopyBuffer(checksum, chunk.In(c.streams[segment.DataStream]), buffer)
		if err == nil && checksum.Sum32() != chunk.End.Checksum {
			err = bad(chunk.Start.Position, chunk.End.Position)
		}
		if err != nil || chunk.End.Position >= to {
			return err
		}
	}
	return err
}

// CheckAborts reads the whole index of aborts.
func (c *Copy) CheckAborts() error { return c.segment.Aborts.Check(c.streams[segment.AbortsStream]) }

// Offsets returns the offsets that cannot be read without a range. Every read may need any part of a side file.
func (c *Copy) Offsets(r StreamRange) damage.OffsetRange {
	described := c.segment.Index.End()
	offsets := damage.OffsetRange{First: c.segment.Base, Last: described.Offset - 1}
	if r.To > c.Bytes(r.Stream) {
		offsets.Last = c.end - 1
	}
	if r.Stream != segment.DataStream {
		return offsets
	}
	if r.From >= described.Position {
		offsets.First = described.Offset
	} else if chunk, err := c.index.ByPosition(r.From); err == nil {
		offsets.First = chunk.Start.Offset
	}
	if r.To <= described.Position {
		if chunk, err := c.index.ByPosition(r.To - 1); err == nil {
			offsets.Last = chunk.End.Offset - 1
		}
	}
	return offsets
}
