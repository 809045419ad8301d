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
	return storage.StreamRange{Segment: r.file.Segment, Stream: r.file.Stream, From: r.position, To: r.position + r.size}
}

// route is where a request's bytes are.
type route struct {
	// run starts with the needed extents, and the request at its byte at. Inline bytes are not in it.
	run    []cache.Extent
	at     int64
	needed int
	inline []inlineBytes
	// unknown is a page beyond the request that has yet to be read, if its Kind is set.
	unknown extent.Extent
}

type inlineBytes struct {
	at   int64 // in the request
	data []byte
}

func (r *Reader) plan(v view, want request, load extent.Load) (route, error) {
	var rt route
	list, end := v.segment(want.file.Segment).Streams[want.file.Stream], want.position+want.size
	if list.Span() < end {
		id := want.file.Segment
		return rt, fmt.Errorf("%s%s lacks records of log %x from offset %d", v.prefix, manifest.Key(v.manifest.Number), int64(id.Log), id.Base)
	}
	extents := sideAheadExtents
	if want.file.Stream == storage.DataStream {
		extents = aheadExtents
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
			rt.unknown = page
		}
		return inner, err
	}, func(e extent.Extent, start int64) bool {
		if ahead = start >= end; ahead && (start > end+aheadBytes || len(rt.run) >= rt.needed+extents || e.Kind == extent.Inline) {
			return false
		}
		if start >= hole {
			return false
		}
		e.Size = min(e.Size, hole-start) // a request past the end of an object would fail as a whole
		rt.add(v.prefix, e, start-want.position, ahead)
		return true
	})
	if ahead {
		err = nil
	}
	return rt, err
}

func (rt *route) add(prefix string, e extent.Extent, at int64, ahead bool) {
	switch e.Kind {
	case extent.Inline:
		rt.inline = append(rt.inline, inlineBytes{max(at, 0), e.Data[max(-at, 0):]})
	case extent.Own, extent.Shared:
		rt.run, rt.at = append(rt.run, cache.Extent{Key: prefix + e.Object.Key(), Offset: e.Offset, Size: e.Size}), max(rt.at, -at)
		if !ahead {
			rt.needed++
		}
	}
}

// follow fills buf, waiting if need be.
func (r *Reader) follow(rt route, buf []byte) error {
	var done int64
	for _, in := range append(rt.inline, inlineBytes{at: int64(len(buf))}) {
		if err := r.cache.Read(r.ctx, rt.run, buf[done:in.at], rt.at); err != nil {
			return err
		}
		rt.at, done = rt.at+in.at-done, in.at+int64(copy(buf[in.at:], in.data))
	}
	return nil
}

// pageAhead reads the page that ended a route, so that the next one sees further.
func (r *Reader) pageAhead(v view, rt route) {
	if rt.unknown.Kind == extent.Page && r.pages.reading.TryLock() {
		started := r.small.spawn(func() {
			defer r.pages.reading.Unlock()
			_, _ = r.Pages(r.ctx, v.prefix)(rt.unknown) // the read that needs it will report a failure
		})
		if !started {
			r.pages.reading.Unlock()
		}
	}
}
