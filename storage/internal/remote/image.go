package remote

import (
	"errors"
	"fmt"
	"io"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/index"
	"skerry/storage/internal/reader"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/transactions"
	"slices"
)

// SegmentImage is a segment with its continuations joined to it.
type SegmentImage struct {
	ID    segment.ID
	State []byte
	Bytes [segment.StreamCount]int64
	// Sealed means that the segment will not grow.
	Sealed bool

	tier *Tier
	// only is the segment of an image that has one part, with nothing before it and no aborts, as most have.
	only *segment.Segment
	// many has the parts of any other image.
	many *[]part
}

// part is a local segment within a SegmentImage.
type part struct {
	segment *segment.Segment
	aborts  transactions.Aborts
	// before joins all that precedes the part, and is nil for a head.
	before *segment.Segment
	after  [segment.StreamCount]int64
}

func (image *SegmentImage) parts() []part {
	switch {
	case image.only != nil:
		return []part{{segment: image.only, after: image.Bytes}}
	case image.many != nil:
		return *image.many
	}
	return nil
}

func (p *part) start(stream segment.Stream) int64 {
	if p.before == nil {
		return 0
	}
	return p.before.StreamBytes()[stream]
}

// frozenSegment is a segment as of a snapshot.
type frozenSegment struct {
	live *segment.Segment
	// state has the fields that an image needs, and none of them changes.
	state     *segment.Segment
	continues bool
}

func freezeSegments(segments []*segment.Segment) []frozenSegment {
	frozen := make([]frozenSegment, len(segments))
	for i, seg := range segments {
		frozen[i] = frozenSegment{live: seg, state: seg, continues: seg.JoinAt > 0}
		if !seg.Final {
			frozen[i].state = seg.Frozen()
		}
	}
	return frozen
}

// imagesOf joins each head with its continuations. It needs no lock.
func (t *Tier) imagesOf(segments []frozenSegment) (images []SegmentImage) {
	for len(segments) > 0 {
		n := 1
		for n < len(segments) && segments[n].continues {
			n++
		}
		if head := segments[0].state; head.Sealed || head.Size() > 0 {
			images = append(images, t.imageOf(segments[:n]))
		}
		segments = segments[n:]
	}
	return images
}

func (t *Tier) imageOf(chain []frozenSegment) SegmentImage {
	image := SegmentImage{tier: t, ID: chain[0].state.ID(), Sealed: chain[len(chain)-1].state.Sealed}
	var whole *segment.Segment
	parts := make([]part, 0, 1)
	for _, frozen := range chain {
		seg := frozen.state
		if seg.Remote {
			whole = seg
			continue
		}
		p := part{segment: frozen.live, aborts: seg.Aborts, before: whole}
		whole = segment.Join(whole, seg)
		p.after = whole.StreamBytes()
		parts = append(parts, p)
	}
	if len(chain) == 1 && len(parts) == 1 && parts[0].aborts.End() == 0 {
		image.only = parts[0].segment
	} else if len(parts) > 0 {
		image.many = new(slices.Clone(parts))
	}
	image.State, image.Bytes = slices.Clone(whole.AppendState(make([]byte, 0, usualStateBytes))), whole.StreamBytes()
	return image
}

// LocalFrom returns the position from which the disk had a stream's bytes when the snapshot was taken.
func (image *SegmentImage) LocalFrom(stream segment.Stream) int64 {
	parts := image.parts()
	if len(parts) == 0 {
		return image.Bytes[stream]
	}
	return parts[0].start(stream)
}

// ErrNotLocal means that a snapshot was asked for bytes that are no longer on the disk.
var ErrNotLocal = errors.New("the bytes have left the disk")

// ReadAt fills buf from one of the segment's streams.
func (image *SegmentImage) ReadAt(stream segment.Stream, buf []byte, position int64) error {
	for _, p := range image.parts() {
		if n := min(int64(len(buf)), p.after[stream]-position); n > 0 && position >= p.start(stream) {
			if err := image.tier.readPart(&p, stream, buf[:n], position); err != nil {
				return err
			}
			buf, position = buf[n:], position+n
		}
	}
	if len(buf) > 0 {
		return fmt.Errorf("log %x from offset %d: %w", int64(image.ID.Log), image.ID.Base, ErrNotLocal)
	}
	return nil
}

// Detach returns a reader of a stream that does not keep the image in memory, if the image has a single part.
func (image *SegmentImage) Detach(stream segment.Stream) (_ io.ReaderAt, ok bool) {
	if image.only == nil {
		return nil, false
	}
	return partReader{image.tier, image.only, stream, image.Bytes[stream]}, true
}

type partReader struct {
	tier    *Tier
	segment *segment.Segment
	stream  segment.Stream
	// end is the stream's size in the snapshot. The segment may have grown since, by bytes that are not yet durable.
	end int64
}

func (r partReader) ReadAt(buf []byte, position int64) (int, error) {
	if position+int64(len(buf)) > r.end {
		return 0, fmt.Errorf("%s: %w", r.segment.Name, ErrNotLocal)
	}
	if err := r.tier.readPart(&part{segment: r.segment}, r.stream, buf, position); err != nil {
		return 0, err
	}
	return len(buf), nil
}

func (t *Tier) readPart(p *part, stream segment.Stream, buf []byte, position int64) error {
	seg := p.segment
	seg.Log.Lock()
	view, local := seg.View(), !seg.Repaired && seg.TryRetain()
	seg.Log.Unlock()
	if !local {
		return fmt.Errorf("%s: %w", seg.Name, ErrNotLocal)
	}
	defer seg.Release()
	sr := t.reader.Open(view)
	defer sr.Close()
	indexBefore, abortsBefore := index.New(seg.Base), transactions.Aborts{}
	if p.before != nil {
		indexBefore, abortsBefore = p.before.Index, p.before.Aborts
	}
	switch stream {
	case segment.IndexStream:
		_, err := sr.LookUp(func() (index.Chunk, error) {
			return index.Chunk{}, sr.Search.ReadJoined(indexBefore, buf, position)
		})
		return err
	case segment.AbortsStream:
		return t.reader.UseAbortsFile(seg, p.aborts, func(file io.ReaderAt) error {
			return p.aborts.ReadJoined(abortsBefore, file, buf, position)
		})
	default:
		return t.readForUpload(sr, buf, position-p.start(segment.DataStream))
	}
}

// readForUpload refuses damage, so the upload waits for a repair. Only if the repair lacks room is damage
// uploaded, with the checksums that show it, since uploads are what makes room.
func (t *Tier) readForUpload(sr *reader.SegmentReader, buf []byte, position int64) error {
	_, err := sr.Verify(position, position+int64(len(buf)))
	switch {
	case err == nil || fault.IsDamage(err) && t.writer.Damage.Suspects.LacksRoom(sr.Segment):
		_, err = sr.ReadAt(buf, position)
	case fault.IsDamage(err) && sr.Segment.Retired(): // Nothing repairs a segment that has left its log.
		err = fmt.Errorf("%w: %w", err, ErrNotLocal)
	}
	return err
}
