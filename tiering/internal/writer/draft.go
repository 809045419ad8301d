package writer

import (
	"bytes"
	"context"
	"io"
	"sort"
	"time"

	"skerry/storage"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
)

// inlineBytes is the most of an index that is stored in the manifest itself, which saves a request to read it.
const inlineBytes = 512

// draft is a manifest that is being built, with the objects that it will need.
type draft struct {
	*manifest.Manifest
	load    extent.Load
	uploads []upload
	shared  sharedObject
	room    int64
	// hasGap means that the draft has a placeholder for bytes that neither the bucket nor the disk has.
	hasGap bool
}

func (w *Writer) newDraft(ctx context.Context) *draft {
	d := &draft{Manifest: w.head.Next(w.id), load: w.Reader.Pages(ctx, w.Prefix)}
	d.shared.object = extent.Object{Manifest: d.Number, Writer: w.id, Number: 1}
	return d
}

// draft plans the next manifest. The attempt's object is nil if nothing has changed.
func (w *Writer) draft(ctx context.Context, now time.Time, c *queued, maxBytes int64) (*attempt, error) {
	d := w.newDraft(ctx)
	d.room = maxBytes
	a := &attempt{manifest: d.Manifest, source: c, whole: d.fits(c.snapshot)}
	w.releaseLeaked(d)
	var err error
	// Pruning comes first because it reads pages, and the pages that the draft adds are not in the bucket yet.
	if a.whole {
		if a.more, err = w.prune(d, c.snapshot); err != nil {
			return nil, err
		}
		if !now.Before(w.nextRewrite) && !w.repairs.pending() {
			if err := w.rewrite(ctx, d); err != nil {
				w.Logger.Warn("cannot rewrite shared objects; it will be tried again", "error", err)
				w.nextRewrite = now.Add(w.Grace)
				return w.draft(ctx, now, c, maxBytes)
			}
		}
	}
	if err := w.addRepairs(d, a, maxBytes); err != nil {
		return nil, err
	}
	// A snapshot that needs another manifest after this one must keep its images.
	c.consumed = c.large() && a.whole && !a.more
	if err := d.addSnapshot(c, a.whole); err != nil {
		return nil, err
	}
	w.foundGap = w.foundGap || d.hasGap
	if !d.Changed() && d.Restorable {
		return a, nil
	}
	d.Site, d.ClusterID, d.Boot = w.Site, w.store.ClusterID(), max(d.Boot, c.snapshot.Boot)
	if a.whole {
		d.Restorable, d.Seq, d.Reaches = true, uint64(c.snapshot.Seq), w.store.Clock().Stamp(c.at)
	}
	if err := w.seal(d, a); err != nil {
		return nil, err
	}
	return a, nil
}

// seal ends a draft, and gives its attempt the objects to send.
func (w *Writer) seal(d *draft, a *attempt) (err error) {
	if s := &d.shared; s.size > 0 {
		d.SetUsage(s.object, manifest.Usage{Size: s.size, Live: s.size})
		d.uploads = append(d.uploads, upload{s.object, s, s.size})
	}
	w.collector.report(d.Manifest)
	a.uploads = d.uploads
	a.object, err = d.Seal()
	return err
}

// fits reports whether there is room for all that the bucket lacks of a snapshot.
func (d *draft) fits(snapshot *storage.Snapshot) bool {
	var missing int64
	for _, l := range snapshot.Logs {
		for _, image := range l.Segments {
			for stream, list := range d.Segment(image.ID).Streams {
				missing += max(image.Bytes[stream]-list.Span(), 0)
			}
		}
	}
	return missing <= d.room
}

// addSnapshot adds as many of a snapshot's bytes as the draft has room for. The logs' states advance only if all of
// them fit.
func (d *draft) addSnapshot(c *queued, whole bool) error {
	for index := range c.snapshot.Logs {
		l := &c.snapshot.Logs[index]
		if whole {
			d.SetLog(*l)
		}
		for i := 0; i < len(l.Segments) && (whole || d.room > 0); i++ {
			if err := d.addSegment(&l.Segments[i], whole); err != nil {
				return err
			}
		}
		if c.consumed {
			l.State, l.Producers, l.Segments = nil, nil, nil // Confirming the upload needs only the other fields.
		}
	}
	return nil
}

func (d *draft) addSegment(image *storage.SegmentImage, whole bool) error {
	seg := d.Segment(image.ID)
	for stream := range storage.StreamCount {
		list := &seg.Streams[stream]
		if lacking := image.LocalFrom(stream) - list.Span(); lacking > 0 {
			*list, d.hasGap = list.Append(d.missing(lacking), d.shared.store), true
		}
		from := list.Span()
		if size := min(image.Bytes[stream]-from, d.room); size > 0 {
			source, detached := image.Detach(stream)
			if !detached {
				source = streamReader{image, stream}
			}
			e, err := d.place(io.NewSectionReader(source, from, size), stream)
			if err != nil {
				return err
			}
			*list, d.room = list.Append(e, d.shared.store), d.room-size
		}
		if image.Sealed && list.Span() >= image.Bytes[stream] {
			*list = list.Finish(d.shared.store)
		}
	}
	if whole {
		seg.State = image.State
	}
	d.SetSegment(image.ID, seg)
	return nil
}

// missing returns a placeholder for bytes that have left the disk and that the manifest lacks, because a manifest
// record was torn or a newer manifest is lost. The placeholder names an object that does not exist, so the scrub
// reports the gap, and later bytes can still be uploaded.
func (d *draft) missing(size int64) extent.Extent {
	object := d.shared.object
	object.Number = 0
	return extent.Extent{Kind: extent.Own, Object: object, Size: size, Span: size}
}

// place chooses where a range of a stream is stored: in an object of its own, in the manifest, or in the shared object.
func (d *draft) place(section *io.SectionReader, stream storage.Stream) (extent.Extent, error) {
	size := section.Size()
	if size >= extent.OwnBytes {
		object := d.shared.object
		object.Number += 1 + int32(len(d.uploads))
		d.uploads = append(d.uploads, upload{object, section, size})
		return extent.Extent{Kind: extent.Own, Object: object, Size: size, Span: size}, nil
	}
	data := make([]byte, size)
	if _, err := section.ReadAt(data, 0); err != nil {
		return extent.Extent{}, err
	}
	if size <= inlineBytes && stream != storage.DataStream {
		return extent.Extent{Kind: extent.Inline, Data: data, Span: size}, nil
	}
	source, from, _ := section.Outer()
	return d.shared.add(source, from, data), nil
}

type streamReader struct {
	image  *storage.SegmentImage
	stream storage.Stream
}

func (r streamReader) ReadAt(buf []byte, position int64) (int, error) {
	if err := r.image.ReadAt(r.stream, buf, position); err != nil {
		return 0, err
	}
	return len(buf), nil
}

// sharedObject concatenates the short ranges and the pages of one manifest. The ranges are read from the disk again as
// it is sent, so that it takes no memory.
type sharedObject struct {
	object extent.Object
	size   int64
	parts  []sharedPart
}

// sharedPart is one part of a shared object. It begins where the previous part ends.
type sharedPart struct {
	source io.ReaderAt
	// shift is added to a position in the object to give that in the source.
	shift, end int64
}

func (s *sharedObject) add(source io.ReaderAt, from int64, data []byte) extent.Extent {
	size := int64(len(data))
	e := extent.Extent{
		Kind: extent.Shared, Object: s.object, Offset: s.size, Size: size, Span: size,
		Checksum: extent.Checksum(0, data),
	}
	s.parts, s.size = append(s.parts, sharedPart{source, from - s.size, s.size + size}), s.size+size
	return e
}

// store is an extent.Store.
func (s *sharedObject) store(data []byte) extent.Extent { return s.add(bytes.NewReader(data), 0, data) }

func (s *sharedObject) ReadAt(buf []byte, position int64) (n int, err error) {
	first := sort.Search(len(s.parts), func(i int) bool { return s.parts[i].end > position })
	for _, p := range s.parts[first:] {
		at := position + int64(n)
		read, err := p.source.ReadAt(buf[n:n+int(min(int64(len(buf)-n), p.end-at))], at+p.shift)
		if n += read; err != nil || n == len(buf) {
			return n, err
		}
	}
	return n, io.EOF
}
