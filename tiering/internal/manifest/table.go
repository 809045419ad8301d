package manifest

import (
	"iter"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// unsealed is the number of the part that takes a draft's changes.
const unsealed = math.MaxInt64

type key struct {
	kind  kind
	parts [4]int64
}

func (k key) compare(other key) int {
	if k.kind != other.kind {
		return int(k.kind - other.kind)
	}
	return slices.Compare(k.parts[:], other.parts[:])
}

// lowest sorts before every other key of its kind that starts with the same numbers.
func lowest(of kind, numbers ...int64) key {
	k := key{of, [4]int64{math.MinInt64, math.MinInt64, math.MinInt64, math.MinInt64}}
	copy(k.parts[:], numbers)
	return k
}

type record struct {
	key
	value   []byte // It is empty once deleted, as an older part may still have the record.
	encoded []byte
}

// part is the records of one object. They stay encoded, so a record costs four bytes
// more in memory than in the bucket, and manifests share the parts that they both need.
type part struct {
	number int64
	data   []byte
	// chunks replace data in a draft, where one growing slice would need twice the memory as it is copied.
	// A position is then a chunk's index times chunkBytes, and a place in that chunk.
	chunks [][]byte
	// starts has the position of each record in data, by kind and in order.
	starts [kindsEnd][]uint32
}

const chunkBytes = 64 << 10

// tail returns the bytes from a position on.
func (p *part) tail(start uint32) []byte {
	if p.chunks != nil {
		return p.chunks[start/chunkBytes][start%chunkBytes:]
	}
	return p.data[start:]
}

func (p *part) at(start uint32) record {
	rest := p.tail(start)
	r := kbin.Reader{Src: rest}
	k, value := decodeKey(&r), r.CompactBytes()
	return record{k, value, rest[:len(rest)-len(r.Src)]}
}

// search returns where a key is or would be among those of its kind.
func (p *part) search(k key) (int, bool) {
	return slices.BinarySearchFunc(p.starts[k.kind], k, func(start uint32, k key) int {
		r := kbin.Reader{Src: p.tail(start)[1:]}
		for _, wanted := range k.parts {
			if number := r.Varlong(); number < wanted {
				return -1
			} else if number > wanted {
				return 1
			}
		}
		return 0
	})
}

// put adds a record or replaces it. It is quickest in order of keys.
func (p *part) put(k key, value []byte) record {
	const maxOverhead = 64 // This covers a key and a length.
	last := len(p.chunks) - 1
	if last < 0 || len(p.chunks[last])+maxOverhead+len(value) > chunkBytes {
		p.chunks, last = append(p.chunks, nil), last+1
		if last > 0 && len(value) < chunkBytes/2 { // Most drafts are far smaller than one chunk.
			p.chunks[last] = make([]byte, 0, chunkBytes)
		}
	}
	start := uint32(last)*chunkBytes + uint32(len(p.chunks[last]))
	p.chunks[last] = appendRecord(p.chunks[last], k, value)
	if i, found := p.search(k); found {
		p.starts[k.kind][i] = start
	} else {
		p.starts[k.kind] = slices.Insert(p.starts[k.kind], i, start)
	}
	return p.at(start)
}

// table is parts, the oldest first. A record hides those with its key in older parts.
type table []*part

// find returns the index of the newest part that has a key, or -1.
func (t table) find(k key) (record, int) {
	for in, p := range slices.Backward(t) {
		if i, found := p.search(k); found {
			return p.at(p.starts[k.kind][i]), in
		}
	}
	return record{}, -1
}

func (t table) value(k key) []byte {
	r, _ := t.find(k)
	return r.value
}

// from yields the records of a key's kind from that key on, each with the index of its part.
// It includes those that are deleted. The table must not change meanwhile.
func (t table) from(first key) iter.Seq2[record, int] {
	type cursor struct {
		record
		in     int
		starts []uint32
	}
	return func(yield func(record, int) bool) {
		cursors := make([]cursor, 0, maxParents+2)
		for in, p := range slices.Backward(t) {
			i, _ := p.search(first)
			if starts := p.starts[first.kind][i:]; len(starts) > 0 {
				cursors = append(cursors, cursor{p.at(starts[0]), in, starts})
			}
		}
		for len(cursors) > 0 {
			// Of equal keys this returns the first, which is the newest.
			next := slices.MinFunc(cursors, func(a, b cursor) int { return a.compare(b.key) })
			if !yield(next.record, next.in) {
				return
			}
			for i := len(cursors) - 1; i >= 0; i-- {
				switch c := &cursors[i]; {
				case c.key != next.key:
				case len(c.starts) == 1:
					cursors = slices.Delete(cursors, i, i+1)
				default:
					c.record, c.starts = t[c.in].at(c.starts[1]), c.starts[1:]
				}
			}
		}
	}
}

// all yields the records of every kind, as from does for one.
func (t table) all() iter.Seq2[record, int] {
	return func(yield func(record, int) bool) {
		for of := range kindsEnd {
			for r, in := range t.from(lowest(of)) {
				if !yield(r, in) {
					return
				}
			}
		}
	}
}

// ofKind yields the records that are not deleted.
func (t table) ofKind(of kind) iter.Seq[record] {
	return t.while(lowest(of), func(key) bool { return true })
}

// ofLog yields a log's records of one kind that are not deleted, from a second number on.
func (t table) ofLog(of kind, log, from int64) iter.Seq[record] {
	return t.while(lowest(of, log, from), func(k key) bool { return k.parts[0] == log })
}

func (t table) while(first key, wanted func(key) bool) iter.Seq[record] {
	return func(yield func(record) bool) {
		for r := range t.from(first) {
			if !wanted(r.key) || len(r.value) > 0 && !yield(r) {
				return
			}
		}
	}
}

// since returns the parts that have every record that a manifest, or a later one, has changed.
func (t table) since(number int64) table {
	for len(t) > 0 && t[0].number < number {
		t = t[1:]
	}
	return t
}

// liveBytes returns, for each part, how many of its bytes no newer part hides.
func (t table) liveBytes() []int {
	liveBytes := make([]int, len(t))
	for r, in := range t.all() {
		liveBytes[in] += len(r.encoded)
	}
	return liveBytes
}
