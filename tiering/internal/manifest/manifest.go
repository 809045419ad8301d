// Package manifest reads and writes the numbered objects that describe a site: its logs as of one commit, and the
// extents that hold their bytes. The manifest with the highest number is the site's state.
//
// A manifest is a table of key-value records, stored much like a small LSM tree. Its object holds the records that have
// changed, and names a few earlier manifests, its parents, for the others. It merges the newest parents into itself
// while they are not much larger than it is, so their number grows only with the logarithm of the table's size.
//
// A sealed or loaded Manifest is immutable, and may be shared without a lock. To make a change, take a draft with Next,
// edit it, and Seal it.
package manifest

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"
)

const maxParents = 12

// Header is a manifest's metadata.
type Header struct {
	Number    int64
	Site      string
	ClusterID string
	// Boot is the latest known boot number of the site's data directory.
	Boot int32
	// Restorable is false until the first upload is complete. From then on, the logs are as of the commit Seq, and
	// Reaches is the time of that commit in Unix milliseconds.
	Restorable bool
	Seq        uint64
	Reaches    int64
	// Terms say who wrote the recent manifests, this one included.
	Terms []Term
	// LeakedAt is the last manifest that dropped a lost page, and so could not release the page's extents. It is 0 once
	// a recount has released them.
	LeakedAt int64

	parents []int64 // parents has the oldest first.
}

// Term is a series of manifests by one writer. It begins at From, and ends where the next term begins.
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

// Manifest is the whole table. The zero value describes an unused prefix. Only a draft, which Next returns, may be
// changed, and only until Seal.
type Manifest struct {
	Header
	table table
	// liveBytes caches table.liveBytes. It is nil until a manifest is sealed, since only a writer needs it.
	liveBytes []int
	changed   bool
	// noParents makes a draft merge all of its parents.
	noParents bool
	// refused is why a draft could not take a record, which Seal then reports.
	refused error
	// torn means that one of the manifest's objects has a key with no value. Then salvage is what is known of such
	// records.
	torn    bool
	salvage salvage
}

// Next returns a draft of the manifest that follows.
func (m *Manifest) Next(writer uint32) *Manifest {
	next := &Manifest{Header: m.Header, table: append(slices.Clone(m.table), &part{number: unsealed})}
	if m.liveBytes != nil {
		next.liveBytes = append(slices.Clone(m.liveBytes), 0)
	}
	next.Number, next.parents = m.Number+1, m.Needs()
	if m.Number == 0 || m.Writer() != writer {
		next.Terms = append(slices.Clone(m.Terms), Term{From: next.Number, Writer: writer})
	}
	if m.torn {
		next.salvage = m.salvage
		next.DropParents()
	}
	return next
}

// ForgetTerms drops the terms of the manifests before a number.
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
	m.changed = true
	if r.key != k || !bytes.Equal(r.value, value) {
		m.refused = errReadsDifferently
	}
	if m.liveBytes == nil {
		return
	}
	m.liveBytes[own] += len(r.encoded)
	if in >= 0 {
		m.liveBytes[in] -= len(old.encoded)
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
	taken, size := m.mergeParents()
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
	m.table, m.liveBytes = append(m.table, own), append(m.liveBytes, len(own.data))
	return object, nil
}

// mergeParents chooses the draft's parents, and leaves only their parts in the table. It returns the parts that the
// draft's own object replaces, and the size of their records.
func (m *Manifest) mergeParents() (taken table, size int) {
	all, liveBytes := m.table, m.liveBytes
	if liveBytes == nil {
		liveBytes = all.liveBytes()
	}
	own := len(all) - 1
	m.table, m.liveBytes, m.parents = nil, nil, nil
	for i, p := range all[:own] {
		if liveBytes[i] > 0 {
			m.table, m.liveBytes = append(m.table, p), append(m.liveBytes, liveBytes[i])
		}
	}
	kept := len(m.table)
	for size = liveBytes[own]; kept > 0 && (m.liveBytes[kept-1] <= 2*size || kept > maxParents || m.noParents); kept-- {
		size += m.liveBytes[kept-1]
	}
	taken = append(slices.Clone(m.table[kept:]), all[own])
	m.table, m.liveBytes = slices.Clone(m.table[:kept]), m.liveBytes[:kept]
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
