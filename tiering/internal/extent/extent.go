// Package extent says where in the bucket the bytes of a stream are.
//
// A stream is a list of extents, and gains one with each upload. So that a list
// stays short for ever, its older extents are moved to pages, which are stored
// like data and read only when needed. Pages of pages make it a tree.
package extent

import (
	"errors"
	"hash/crc32"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Kind says where an extent's bytes are.
type Kind int8

// The kinds of extent.
const (
	Inline Kind = iota + 1 // An Inline extent holds its bytes in the list itself.
	Own                    // An Own extent is a whole object.
	Shared                 // A Shared extent is a part of an object.
	Page                   // A Page is a part of an object that holds a List.
)

// maxDepth is far above what any stream reaches. It ends a loop of pages.
const maxDepth = 16

// ErrDamaged means that bytes from the bucket are not as they were written.
var ErrDamaged = errors.New("it is damaged")

// Extent is a contiguous range of a stream, and the place where it is stored.
type Extent struct {
	Kind Kind
	// Span is how many of the stream's bytes it stands for.
	Span int64
	Data []byte // Data is set only for an Inline extent.

	Object       Object
	Offset, Size int64
	// Checksum is set for a Shared extent or a Page, because those may be copied to another object.
	Checksum uint32

	// Depth and Oldest are set for a Page. Depth exceeds that of every extent in the page, and Oldest is the lowest
	// Manifest of the shared objects that those extents use.
	Depth  int8
	Oldest int64
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum extends a checksum, or starts one from 0.
func Checksum(sum uint32, data []byte) uint32 { return crc32.Update(sum, castagnoli, data) }

// List is a stream, or the part of one that a page stands for.
type List []Extent

// Span is the length of the stream.
func (l List) Span() (total int64) {
	for _, e := range l {
		total += e.Span
	}
	return total
}

// Equal reports whether two lists have the same extents.
func (l List) Equal(other List) bool {
	return slices.EqualFunc(l, other, func(a, b Extent) bool { return reflect.DeepEqual(a, b) })
}

// AppendTo encodes the list.
func (l List) AppendTo(b []byte) []byte {
	b = kbin.AppendCompactArrayLen(b, len(l))
	for _, e := range l {
		b = kbin.AppendInt8(b, int8(e.Kind))
		if e.Kind == Inline {
			b = kbin.AppendCompactBytes(b, e.Data)
			continue
		}
		b = kbin.AppendVarint(kbin.AppendUint32(kbin.AppendVarlong(b, e.Object.Manifest), e.Object.Writer),
			e.Object.Number)
		b = kbin.AppendVarlong(b, e.Size)
		if e.Kind != Own {
			b = kbin.AppendUint32(kbin.AppendVarlong(b, e.Offset), e.Checksum)
		}
		if e.Kind == Page {
			b = kbin.AppendVarlong(kbin.AppendVarlong(kbin.AppendInt8(b, e.Depth), e.Span), e.Oldest)
		}
	}
	return b
}

// Decode is the inverse of AppendTo.
func Decode(r *kbin.Reader) (l List, err error) {
	const maxSpan = 1 << 40
	for range r.CompactArrayLen() {
		e := decodeExtent(r)
		if !r.Ok() || e.Kind < Inline || e.Kind > Page || e.Span <= 0 || e.Span > maxSpan || e.Offset < 0 ||
			e.Offset > maxSpan ||
			e.Kind == Page && (e.Depth < 1 || e.Depth > maxDepth || e.Size <= 0 || e.Size > maxPageBytes) {
			return nil, ErrDamaged
		}
		l = append(l, e)
	}
	return l, nil
}

func decodeExtent(r *kbin.Reader) Extent {
	e := Extent{Kind: Kind(r.Int8())}
	if e.Kind == Inline {
		e.Data = r.CompactBytes()
		e.Span = int64(len(e.Data))
		return e
	}
	e.Object, e.Size = Object{r.Varlong(), r.Uint32(), r.Varint()}, r.Varlong()
	e.Span = e.Size
	if e.Kind != Own {
		e.Offset, e.Checksum = r.Varlong(), r.Uint32()
	}
	if e.Kind == Page {
		e.Depth, e.Span, e.Oldest = r.Int8(), r.Varlong(), r.Varlong()
	}
	return e
}
