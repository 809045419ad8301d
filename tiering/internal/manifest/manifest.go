// Package manifest is the truth about a site's prefix: its logs as of one commit,
// and where their bytes are.
//
// A manifest is a table of records. Its object holds those that have changed, and
// names a few earlier manifests, its parents, for the rest. It takes in the newest
// of them while they are not much larger than itself, so their number grows only
// with the logarithm of the table's size.
package manifest

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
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
	// LeakedAt is the last manifest to drop a lost page, and so not release its extents. It is 0 once they are.
	LeakedAt int64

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
	table table
	// weights are the table's. They are nil until a manifest is sealed, since only a writer needs them.
	weights []int
	changed bool
	// noParents has a draft take in all of its parents.
	noParents bool
	// refused is why a draft could not take a record, which Seal then reports.
	refused error
	// torn means that one of its objects has a key with no value, and remains is what is known of those.
	torn    bool
	remains remains
}

// Next returns a draft of the manifest that follows.
func (m *Manifest) Next(writer uint32) *Manifest {
	next := &Manifest{Header: m.Header, table: append(slices.Clone(m.table), &part{number: unsealed})}
	if m.weights != nil {
		next.weights = append(slices.Clone(m.weights), 0)
	}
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
	old, in := m.table.find(k)
	if bytes.Equal(old.value, value) {
		return
	}
	own := len(m.table) - 1
	r := m.table[own].put(k, value)
	if m.changed = true; r.key != k || !bytes.Equal(r.value, value) {
		m.refused = errReadsDifferently
	}
	if m.weights == nil {
		return
	}
	if m.weights[own] += len(r.encoded); in >= 0 {
		m.weights[in] -= len(old.encoded)
	}
}

// MarkLeak notes that a draft drops a lost page.
func (m *Manifest) MarkLeak() { m.LeakedAt, m.changed = m.Number, true }

// ClearLeak notes that a draft has released all that lost pages named.
func (m *Manifest) ClearLeak() { m.LeakedAt, m.changed = 0, true }

// DropParents has a draft hold every record itself, so that no reader needs an earlier object.
func (m *Manifest) DropParents() { m.noParents, m.changed = true, true }

// Seal ends a draft, and returns its object once that has been decoded and compared with the draft.
func (m *Manifest) Seal() ([]byte, error) {
	taken, size := m.takeInParents()
	records := func(yield func(record) bool) {
		for r := range taken.all() {
			if needed := len(r.value) > 0 || len(m.table.value(r.key)) > 0; needed && !yield(r) {
				return
			}
		}
	}
	object := m.encode(records, size)
	own, err := m.readBack(object, records)
	if err = cmp.Or(m.refused, err); err != nil {
		return nil, fmt.Errorf("%s would be unreadable, so it is not published: %w", Key(m.Number), err)
	}
	m.table, m.weights = append(m.table, own), append(m.weights, len(own.data))
	return object, nil
}

// takeInParents leaves only the draft's parents in its table. It returns the parts
// that its own object replaces, and the size of their records.
func (m *Manifest) takeInParents() (taken table, size int) {
	all, weights := m.table, m.weights
	if weights == nil {
		weights = all.weights()
	}
	own := len(all) - 1
	m.table, m.weights, m.parents = nil, nil, nil
	for i, p := range all[:own] {
		if weights[i] > 0 {
			m.table, m.weights = append(m.table, p), append(m.weights, weights[i])
		}
	}
	kept := len(m.table)
	for size = weights[own]; kept > 0 && (m.weights[kept-1] <= 2*size || kept > maxParents || m.noParents); kept-- {
		size += m.weights[kept-1]
	}
	taken = append(slices.Clone(m.table[kept:]), all[own])
	m.table, m.weights = slices.Clone(m.table[:kept]), m.weights[:kept]
	for _, p := range m.table {
		m.parents = append(m.parents, p.number)
	}
	return taken, size
}

// Object encodes a sealed or loaded manifest again, for a bucket that has lost it.
func (m *Manifest) Object() ([]byte, error) {
	object := m.encode(m.ownRecords(), 0)
	_, err := m.readBack(object, m.ownRecords())
	return object, err
}

func (m *Manifest) ownRecords() iter.Seq[record] {
	return func(yield func(record) bool) {
		for r := range m.table.since(m.Number).all() {
			if !yield(r) {
				return
			}
		}
	}
}
