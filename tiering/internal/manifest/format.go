package manifest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/tiering/internal/extent"
)

// An object is "SKM", a version byte, a CRC-32C of the rest, and then in Kafka's
// primitive types the header, and each record's kind, four numbers and value.
const (
	magic       = "SKM"
	version     = 2
	prefixBytes = 8
	// maxBytes is the most that the bucket's Get returns.
	maxBytes = 256 << 20
)

var errReadsDifferently = errors.New("it does not read back as it was written")

// encode returns a manifest's object. The size is an estimate of the records' bytes.
func (m *Manifest) encode(records iter.Seq[record], size int) []byte {
	b := append([]byte(magic), version, 0, 0, 0, 0)
	b = appendText(appendText(kbin.AppendVarlong(b, m.Number), m.Site), m.ClusterID)
	b = kbin.AppendVarlong(kbin.AppendVarlong(kbin.AppendBool(kbin.AppendVarint(b, m.Boot), m.Restorable),
		int64(m.Seq)), m.Reaches)
	b = kbin.AppendCompactArrayLen(b, len(m.Terms))
	for _, term := range m.Terms {
		b = kbin.AppendUint32(kbin.AppendVarlong(b, term.From), term.Writer)
	}
	b = kbin.AppendCompactArrayLen(b, len(m.parents))
	for _, parent := range m.parents {
		b = kbin.AppendVarlong(b, parent)
	}
	b = slices.Grow(kbin.AppendVarlong(b, m.LeakedAt), size)
	for r := range records {
		b = append(b, r.encoded...)
	}
	binary.BigEndian.PutUint32(b[4:], extent.Checksum(0, b[prefixBytes:]))
	return b
}

// appendText takes any length. The string functions of kbin append nothing past 32,767 bytes.
func appendText(b []byte, text string) []byte { return kbin.AppendCompactBytes(b, []byte(text)) }

func appendRecord(b []byte, k key, value []byte) []byte {
	b = kbin.AppendInt8(b, int8(k.kind))
	for _, number := range k.parts {
		b = kbin.AppendVarlong(b, number)
	}
	return kbin.AppendCompactBytes(b, value)
}

// readBack makes sure that an object gives a reader the header and the records that it was made of.
func (m *Manifest) readBack(object []byte, records iter.Seq[record]) (*part, error) {
	if len(object) > maxBytes {
		return nil, fmt.Errorf("it has %d bytes, and a reader takes %d", len(object), maxBytes)
	}
	read, err := decode(m.Number, object)
	if err != nil {
		return nil, err
	}
	own := read.table[0]
	rest := own.data
	for r := range records {
		var same bool
		if rest, same = bytes.CutPrefix(rest, r.encoded); !same {
			return nil, errReadsDifferently
		}
	}
	if len(rest) > 0 || !read.equal(&m.Header) {
		return nil, errReadsDifferently
	}
	return own, nil
}

func (h *Header) equal(o *Header) bool {
	return h.Number == o.Number && h.Site == o.Site && h.ClusterID == o.ClusterID && h.Boot == o.Boot &&
		h.Restorable == o.Restorable && h.Seq == o.Seq && h.Reaches == o.Reaches && h.LeakedAt == o.LeakedAt &&
		slices.Equal(h.Terms, o.Terms) && slices.Equal(h.parents, o.parents)
}

// decode returns the records of one object, which it keeps. It checks each, so that none can fail later.
func decode(number int64, b []byte) (*Manifest, error) {
	if len(b) < prefixBytes || string(b[:3]) != magic {
		return nil, extent.ErrDamaged
	}
	if b[3] == 0 || b[3] > version {
		return nil, fmt.Errorf("it has format %d, and this version of Skerry reads up to format %d", b[3], version)
	}
	r := &kbin.Reader{Src: b[prefixBytes:]}
	if binary.BigEndian.Uint32(b[4:]) != extent.Checksum(0, r.Src) {
		return nil, extent.ErrDamaged
	}
	m := &Manifest{Header: decodeHeader(r, b[3])}
	own := &part{number: m.Number, data: r.Src}
	m.table = (table{own})
	if b[3] == 1 {
		own.data = m.upgradeRecords(r.Src)
	}
	needs := m.Needs()
	ordered := slices.IsSorted(needs) && len(slices.Compact(needs)) > len(m.parents)
	if !r.Ok() || !own.index() || m.Number != number || len(m.parents) > maxParents || !ordered {
		return nil, extent.ErrDamaged
	}
	return m, nil
}

// index finds the records in a part's data, and reports whether they are sound and in order.
func (p *part) index() bool {
	var last key
	for r := (kbin.Reader{Src: p.data}); len(r.Src) > 0; {
		start := uint32(len(p.data) - len(r.Src))
		k, value := decodeKey(&r), r.CompactBytes()
		if !r.Ok() || !k.accepts(value) || last.compare(k) >= 0 {
			return false
		}
		p.starts[k.kind], last = append(p.starts[k.kind], start), k
	}
	return true
}

func decodeKey(r *kbin.Reader) key {
	return key{kind(r.Int8()), [4]int64{r.Varlong(), r.Varlong(), r.Varlong(), r.Varlong()}}
}

func decodeHeader(r *kbin.Reader, format byte) Header {
	h := Header{Number: r.Varlong(), Site: r.CompactString(), ClusterID: r.CompactString(), Boot: r.Varint()}
	h.Restorable, h.Seq, h.Reaches = r.Bool(), uint64(r.Varlong()), r.Varlong()
	for range r.CompactArrayLen() {
		h.Terms = append(h.Terms, Term{From: r.Varlong(), Writer: r.Uint32()})
	}
	for range r.CompactArrayLen() {
		h.parents = append(h.parents, r.Varlong())
	}
	if format > 1 {
		h.LeakedAt = r.Varlong()
	}
	return h
}
