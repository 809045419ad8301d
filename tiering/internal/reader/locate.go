package reader

import (
	"fmt"

	"skerry/storage"
	"skerry/tiering/internal/cache"
	"skerry/tiering/internal/extent"
	"skerry/tiering/internal/manifest"
)

// request is a range of a stream.
type request struct {
	file           storage.RemoteFile
	position, size int64
}

func (r request) streamRange() storage.StreamRange {
	return storage.StreamRange{
		Segment: r.file.Segment, Stream: r.file.Stream, From: r.position, To: r.position + r.size,
	}
}

// location says where a request's bytes are.
type location struct {
	// extents has the needed extents and then those to read ahead, and the request begins at its byte at. Inline bytes
	// are not included.
	extents []cache.Extent
	at      int64
	needed  int
	inline  []inlineBytes
	// unknown is a page beyond the request that has yet to be read, if its Kind is set.
	unknown extent.Extent
}

type inlineBytes struct {
	at   int64 // at is the position in the request.
	data []byte
}

func (r *Reader) locate(v view, want request, load extent.Load) (location, error) {
	var loc location
	list, end := v.segment(want.file.Segment).Streams[want.file.Stream], want.position+want.size
	if list.Span() < end {
		id := want.file.Segment
		return loc, fmt.Errorf("%s%s lacks records of log %x from offset %d",
			v.prefix, manifest.Key(v.manifest.Number), int64(id.Log), id.Base)
	}
	limit := indexAheadExtents
	if want.file.Stream == storage.DataStream {
		limit = aheadExtents
	}
	if want.file.Stream != storage.AbortsStream {
		list = append(list, v.segment(want.file.Next).Streams[want.file.Stream]...)
	}
	hole, _ := v.holes.next(want.file, want.position)
	ahead := false
	err := list.Walk(want.position, func(page extent.Extent) (extent.List, error) {
		if !ahead {
			return load(page)
		}
		inner, err := r.pages.cached(page)
		if err != nil {
			loc.unknown = page
		}
		return inner, err
	}, func(e extent.Extent, start int64) bool {
		ahead = start >= end
		if ahead && (start > end+aheadBytes || len(loc.extents) >= loc.needed+limit || e.Kind == extent.Inline) {
			return false
		}
		if start >= hole {
			return false
		}
		e.Size = min(e.Size, hole-start) // A request past the end of a truncated object would fail as a whole.
		loc.add(v.prefix, e, start-want.position, ahead)
		return true
	})
	if ahead {
		err = nil
	}
	return loc, err
}

func (loc *location) add(prefix string, e extent.Extent, at int64, ahead bool) {
	switch e.Kind {
	case extent.Inline:
		loc.inline = append(loc.inline, inlineBytes{max(at, 0), e.Data[max(-at, 0):]})
	case extent.Own, extent.Shared:
		loc.extents, loc.at = append(loc.extents,
			cache.Extent{Key: prefix + e.Object.Key(), Offset: e.Offset, Size: e.Size}), max(loc.at, -at)
		if !ahead {
			loc.needed++
		}
	}
}

// fill copies a location's bytes to buf, and waits for the bucket if necessary.
func (r *Reader) fill(loc location, buf []byte) error {
	var done int64
	for _, in := range append(loc.inline, inlineBytes{at: int64(len(buf))}) {
		if err := r.cache.Read(r.ctx, loc.extents, buf[done:in.at], loc.at); err != nil {
			return err
		}
		loc.at, done = loc.at+in.at-done, in.at+int64(copy(buf[in.at:], in.data))
	}
	return nil
}

// pageAhead loads the page at which read-ahead stopped, so that the next read can look further.
func (r *Reader) pageAhead(v view, loc location) {
	if loc.unknown.Kind == extent.Page && r.pages.reading.TryLock() {
		started := r.small.spawn(func() {
			defer r.pages.reading.Unlock()
			_, _ = r.Pages(r.ctx, v.prefix)(loc.unknown) // The read that needs the page will report a failure.
		})
		if !started {
			r.pages.reading.Unlock()
		}
	}
}
