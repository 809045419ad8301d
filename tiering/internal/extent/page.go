package extent

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// OwnBytes is the least of one stream that gets an object of its own.
const OwnBytes = 1 << 20

const (
	pageExtents  = 32
	maxPageBytes = 1 << 20
	// A finished stream keeps up to this many extents out of pages.
	finishedExtents = 2
)

// Load returns the list that a page holds.
type Load func(page Extent) (List, error)

// Store puts bytes in the shared object that is being made, and returns their Shared extent.
type Store func(data []byte) Extent

// DecodePage checks and decodes the bytes of a page.
func DecodePage(page Extent, data []byte) (List, error) {
	r := kbin.Reader{Src: data}
	l, err := Decode(&r)
	if Checksum(0, data) != page.Checksum || err != nil || l.Span() != page.Span ||
		slices.ContainsFunc(l, func(e Extent) bool { return e.Depth >= page.Depth }) {
		return nil, fmt.Errorf("the page at byte %d of %s: %w", page.Offset, page.Object.Key(), ErrDamaged)
	}
	return l, nil
}

func (l List) toPage(store Store) Extent {
	page := store(l.AppendTo(nil))
	page.Kind, page.Span, page.Oldest = Page, l.Span(), page.Object.Manifest
	for _, e := range l {
		page.Depth = max(page.Depth, e.Depth+1)
		switch e.Kind {
		case Shared:
			page.Oldest = min(page.Oldest, e.Object.Manifest)
		case Page:
			page.Oldest = min(page.Oldest, e.Oldest)
		}
	}
	return page
}

// Append adds an extent to the stream.
func (l List) Append(e Extent, store Store) List {
	l = append(l, e)
	for first := len(l) - pageExtents; first >= 0 && l[first].Depth == l[len(l)-1].Depth; first = len(l) - pageExtents {
		l = append(l[:first], l[first:].toPage(store))
	}
	return l
}

// Finish moves the list of a complete stream into one page, unless the list is short already.
func (l List) Finish(store Store) List {
	if len(l) <= finishedExtents && !slices.ContainsFunc(l, func(e Extent) bool { return len(e.Data) > 128 }) {
		return l
	}
	return List{l.toPage(store)}
}

// Walk visits the extents from the one that holds a position, each page before
// what is in it, until visit returns false. It tells visit where each one starts.
func (l List) Walk(position int64, load Load, visit func(e Extent, start int64) bool) error {
	_, err := l.walk(0, position, load, visit)
	return err
}

func (l List) walk(start, position int64, load Load, visit func(Extent, int64) bool) (more bool, err error) {
	for _, e := range l {
		if start += e.Span; start <= position {
			continue
		}
		if !visit(e, start-e.Span) {
			return false, nil
		}
		if e.Kind != Page {
			continue
		}
		inner, err := load(e)
		if err != nil {
			return false, err
		}
		if more, err := inner.walk(start-e.Span, position, load, visit); !more {
			return false, err
		}
	}
	return true, nil
}

// Move copies streams' extents out of some shared objects, so that those objects can be deleted.
type Move struct {
	From  []Object
	Load  Load
	Read  func(Extent) ([]byte, error)
	Store Store
	// Release is told of each extent that is no longer used.
	Release func(Extent)
}

// Apply returns the list without the objects. Neighbours that it moves become one extent.
func (m *Move) Apply(l List) (moved List, changed bool, err error) {
	for _, e := range l {
		leaving := slices.Contains(m.From, e.Object)
		switch {
		case e.Kind == Shared && leaving:
			data, err := m.Read(e)
			if err != nil {
				return nil, false, err
			}
			m.Release(e)
			moved, changed = moved.extend(m.Store(data), data), true
		case e.Kind == Page && m.mayTouch(e):
			page, err := m.applyToPage(e, leaving)
			if err != nil {
				return nil, false, err
			}
			moved, changed = append(moved, page), changed || page.Object != e.Object
		default:
			moved = append(moved, e)
		}
	}
	return moved, changed, nil
}

func (m *Move) mayTouch(page Extent) bool {
	return slices.ContainsFunc(m.From, func(o Object) bool {
		return page.Oldest <= o.Manifest && o.Manifest <= page.Object.Manifest
	})
}

func (m *Move) applyToPage(page Extent, leaving bool) (Extent, error) {
	inner, err := m.Load(page)
	if err != nil {
		return page, err
	}
	inner, changed, err := m.Apply(inner)
	if err != nil || !changed && !leaving {
		return page, err
	}
	m.Release(page)
	return inner.toPage(m.Store), nil
}

func (l List) extend(e Extent, data []byte) List {
	if len(l) > 0 {
		if last := &l[len(l)-1]; last.Kind == Shared && last.Object == e.Object && last.Offset+last.Size == e.Offset {
			last.Size, last.Span, last.Checksum = last.Size+e.Size, last.Span+e.Span, Checksum(last.Checksum, data)
			return l
		}
	}
	return append(l, e)
}
