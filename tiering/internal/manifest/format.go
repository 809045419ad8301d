package manifest

import (
	"encoding/binary"
	"errors"
	"fmt"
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

func (m *Manifest) encode(keys []key) []byte {
	b := append([]byte(magic), version, 0, 0, 0, 0)
	b = appendText(appendText(kbin.AppendVarlong(b, m.Number), m.Site), m.ClusterID)
	b = kbin.AppendVarlong(kbin.AppendVarlong(kbin.AppendBool(kbin.AppendVarint(b, m.Boot), m.Restorable), int64(m.Seq)), m.Reaches)
	b = kbin.AppendCompactArrayLen(b, len(m.Terms))
	for _, term := range m.Terms {
		b = kbin.AppendUint32(kbin.AppendVarlong(b, term.From), term.Writer)
	}
	b = kbin.AppendCompactArrayLen(b, len(m.parents))
	for _, parent := range m.parents {
		b = kbin.AppendVarlong(b, parent)
	}
	for _, k := range keys {
		b = kbin.AppendInt8(b, int8(k.kind))
		for _, part := range k.parts {
			b = kbin.AppendVarlong(b, part)
		}
		b = appendText(b, m.records[k].value)
	}
	binary.BigEndian.PutUint32(b[4:], extent.Checksum(0, b[prefixBytes:]))
	return b
}

// appendText takes any length. The string functions of kbin append nothing past 32,767 bytes.
func appendText(b []byte, text string) []byte { return kbin.AppendCompactBytes(b, []byte(text)) }

// readsBack makes sure that an object gives a reader the header and the records that it was made of.
func (m *Manifest) readsBack(object []byte, keys []key) error {
	if len(object) > maxBytes {
		return fmt.Errorf("it has %d bytes, and a reader takes %d", len(object), maxBytes)
	}
	read, err := decode(m.Number, object)
	if err != nil {
		return err
	}
	differs := func(k key) bool { return read.records[k] != m.records[k] }
	if read.torn || !read.equal(&m.Header) || len(read.records) != len(keys) || slices.ContainsFunc(keys, differs) {
		return errReadsDifferently
	}
	return nil
}

func (h *Header) equal(o *Header) bool {
	return h.Number == o.Number && h.Site == o.Site && h.ClusterID == o.ClusterID && h.Boot == o.Boot &&
		h.Restorable == o.Restorable && h.Seq == o.Seq && h.Reaches == o.Reaches &&
		slices.Equal(h.Terms, o.Terms) && slices.Equal(h.parents, o.parents)
}

// decode returns the records of one object. It checks each, so that none can fail later.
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
	m := &Manifest{Header: decodeHeader(r), records: map[key]record{}}
	for len(r.Src) > 0 {
		k := decodeKey(r)
		if b[3] == 1 && k.lacksValue(*r) {
			m.noteTorn(k)
			continue
		}
		value := r.CompactString()
		if !k.accepts(value) {
			return nil, extent.ErrDamaged
		}
		m.records[k] = record{value: value, in: m.Number}
	}
	needs := m.Needs()
	ordered := slices.IsSorted(needs) && len(slices.Compact(needs)) > len(m.parents)
	if !r.Ok() || m.Number != number || len(m.parents) > maxParents || !ordered {
		return nil, extent.ErrDamaged
	}
	return m, nil
}

func decodeKey(r *kbin.Reader) key {
	return key{kind(r.Int8()), [4]int64{r.Varlong(), r.Varlong(), r.Varlong(), r.Varlong()}}
}

func decodeHeader(r *kbin.Reader) Header {
	h := Header{Number: r.Varlong(), Site: r.CompactString(), ClusterID: r.CompactString(), Boot: r.Varint()}
	h.Restorable, h.Seq, h.Reaches = r.Bool(), uint64(r.Varlong()), r.Varlong()
	for range r.CompactArrayLen() {
		h.Terms = append(h.Terms, Term{From: r.Varlong(), Writer: r.Uint32()})
	}
	for range r.CompactArrayLen() {
		h.parents = append(h.parents, r.Varlong())
	}
	return h
}
