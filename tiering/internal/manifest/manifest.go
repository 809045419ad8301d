// Package manifest is the truth about a site's prefix: its logs as of one commit,
// and where their bytes are.
//
// A manifest is a table of records. Its object holds those that have changed, and
// names a few earlier manifests, its parents, for the rest. It takes in the newest
// of them while they are not much larger than itself, so their number grows only
// with the logarithm of the table's size.
package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

const maxParents = 12

// Header is what a manifest says of itself.
type Header struct {
	Number    int64
	Site      string
	ClusterID string
	// Boot is the latest in which its data directory is known to have run.
	Boot int32
	// Restorable is false until the first upload is complete. Seq is then the commit
	// that its logs are as of, and Reaches is the time of that in Unix milliseconds.
	Restorable bool
	Seq        uint64
	Reaches    int64
	// Terms say who wrote the recent manifests, this one included.
	Terms []Term

	parents []int64 // oldest first
}

// Term is the manifests from one number on, up to the next term's.
type Term struct {
	From   int64
	Writer uint32
}

// WriterOf returns who published a manifest, if that is still known.
func (h *Header) WriterOf(number int64) (writer uint32, known bool) {
	for _, term := range slices.Backward(h.Terms) {
		if term.From <= number && number <= h.Number {
			return term.Writer, true
		}
	}
	return 0, false
}

// Writer is who published this manifest.
func (h *Header) Writer() uint32 {
	writer, _ := h.WriterOf(h.Number)
	return writer
}

// Needs lists the manifests that have to be read for this one, itself included.
func (h *Header) Needs() []int64 { return append(slices.Clone(h.parents), h.Number) }

// Manifest is the whole table. The zero value is that of an unused prefix. Only
// one that Next has returned may be changed, and only until Seal.
type Manifest struct {
	Header
	records map[key]record
	changed bool
	// refused is why a draft could not take a record, which Seal then reports.
	refused error
	// torn means that one of its objects has a key with no value, and remains is what is known of those.
	torn    bool
	remains remains
}

type key struct {
	kind  kind
	parts [4]int64
}

type record struct {
	value string // empty once deleted, as a parent may still have it
	in    int64  // the manifest whose object holds it
}

// Next returns a draft of the manifest that follows.
func (m *Manifest) Next(writer uint32) *Manifest {
	next := &Manifest{Header: m.Header, records: make(map[key]record, len(m.records))}
	maps.Copy(next.records, m.records)
	next.Number, next.parents = m.Number+1, m.Needs()
	if m.Number == 0 || m.Writer() != writer {
		next.Terms = append(slices.Clone(m.Terms), Term{From: next.Number, Writer: writer})
	}
	if m.torn {
		next.remains = m.remains
		next.DropParents()
	}
	return next
}

// ForgetTerms keeps only who wrote the manifests from a number on.
func (m *Manifest) ForgetTerms(before int64) {
	if writer, known := m.WriterOf(before); known {
		later := slices.DeleteFunc(slices.Clone(m.Terms), func(t Term) bool { return t.From <= before })
		m.Terms = append([]Term{{From: before, Writer: writer}}, later...)
	}
}

// Changed reports whether a draft's table differs from the last one.
func (m *Manifest) Changed() bool { return m.changed }

func (m *Manifest) set(k key, value []byte) {
	if m.records[k].value != string(value) {
		m.records[k], m.changed = record{value: string(value), in: m.Number}, true
	}
}

// keys lists the records of a kind in order, so that the same table always leads to the same uploads.
func (m *Manifest) keys(of kind) (keys []key) {
	for k, r := range m.records {
		if k.kind == of && r.value != "" {
			keys = append(keys, k)
		}
	}
	slices.SortFunc(keys, key.compare)
	return keys
}

func (k key) compare(other key) int {
	if k.kind != other.kind {
		return int(k.kind - other.kind)
	}
	return slices.Compare(k.parts[:], other.parts[:])
}

// Seal ends a draft, and returns its object once that has been decoded and compared with the draft.
func (m *Manifest) Seal() ([]byte, error) {
	keys := m.takeInParents()
	object := m.encode(keys)
	if err := cmp.Or(m.refused, m.readsBack(object, keys)); err != nil {
		return nil, fmt.Errorf("%s would be unreadable, so it is not published: %w", Key(m.Number), err)
	}
	return object, nil
}

// takeInParents returns, in order, the records that the draft's own object has to hold.
func (m *Manifest) takeInParents() []key {
	const keyBytes = 16
	weight := map[int64]int{}
	for _, r := range m.records {
		weight[r.in] += keyBytes + len(r.value)
	}
	m.parents = slices.DeleteFunc(m.parents, func(parent int64) bool { return weight[parent] == 0 })
	own, from := weight[m.Number], m.Number
	for last := len(m.parents) - 1; last >= 0 && (weight[m.parents[last]] <= 2*own || last >= maxParents); last-- {
		from = m.parents[last]
		own, m.parents = own+weight[from], m.parents[:last]
	}
	var keys []key
	for k, r := range m.records {
		switch {
		case r.in < from:
		case r.value == "" && len(m.parents) == 0:
			delete(m.records, k)
		default:
			m.records[k], keys = record{value: r.value, in: m.Number}, append(keys, k)
		}
	}
	slices.SortFunc(keys, key.compare)
	return keys
}

// Object encodes a sealed or loaded manifest again, for a bucket that has lost it.
func (m *Manifest) Object() ([]byte, error) {
	keys := slices.SortedFunc(maps.Keys(m.records), key.compare)
	keys = slices.DeleteFunc(keys, func(k key) bool { return m.records[k].in != m.Number })
	object := m.encode(keys)
	return object, m.readsBack(object, keys)
}
