package manifest

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/storage"
)

// Format 1 wrote a record's key with no value, not even its length, if the value had more than 32,767
// bytes. Such a record is torn. Only those of logs and segments grow that large, and all others can still be read.

// remains is what is known of torn records.
type remains struct {
	// earlier has the last state that a parent holds of a log.
	earlier map[storage.LogID]string
	// segments have their last record in a parent, or none.
	segments []key
}

// lacksValue reports whether a key is followed by the next key, or by the end, in place of its value.
// A kind looks like the length of a value of up to three bytes. Records are in order, which tells the two apart.
func (k key) lacksValue(rest kbin.Reader) bool {
	if k.kind != kindLog && k.kind != kindSegment || !k.accepts("") || !k.precedes(rest) {
		return false
	}
	value := rest.CompactString()
	return !rest.Ok() || !k.accepts(value) || !k.precedes(rest)
}

// precedes reports whether the rest of an object is empty, or starts with a later key.
func (k key) precedes(rest kbin.Reader) bool {
	if len(rest.Src) == 0 {
		return rest.Ok()
	}
	next := decodeKey(&rest)
	return rest.Ok() && next.accepts("") && k.compare(next) < 0
}

// noteTorn keeps a log with no state, so that its segments still have an owner.
func (m *Manifest) noteTorn(k key) {
	m.torn = true
	if k.kind == kindSegment {
		m.remains.segments = append(m.remains.segments, k)
		return
	}
	m.records[k] = record{value: string(kbin.AppendBool(nil, k == logKey(storage.CatalogLog))), in: m.Number}
}

// carryRemains comes before the records of a later part replace those of m.
func (m *Manifest) carryRemains(later *Manifest) {
	m.torn = m.torn || later.torn
	m.remains.segments = slices.DeleteFunc(m.remains.segments, func(k key) bool {
		return later.records[k].in != 0 || slices.Contains(later.remains.segments, k)
	})
	m.remains.segments = append(m.remains.segments, later.remains.segments...)
	if !later.torn {
		return
	}
	for _, k := range later.keys(kindLog) {
		if before := m.records[k].value; len(later.records[k].value) == 1 && len(before) > 1 {
			if m.remains.earlier == nil {
				m.remains.earlier = map[storage.LogID]string{}
			}
			m.remains.earlier[storage.LogID(k.parts[0])] = before[1:]
		}
	}
}

// DropParents has a draft hold every record itself, so that no reader needs an earlier object.
func (m *Manifest) DropParents() {
	for k, r := range m.records {
		m.records[k] = record{value: r.value, in: m.Number}
	}
	m.changed = true
}

// EarlierState returns the last state that is known of a log that has none, or nil.
func (m *Manifest) EarlierState(id storage.LogID) []byte { return []byte(m.remains.earlier[id]) }

// TornSegments lists those that the manifest has as they were earlier, or not at all.
func (m *Manifest) TornSegments() (ids []storage.SegmentID) {
	for _, k := range m.remains.segments {
		ids = append(ids, k.segment())
	}
	return ids
}

// Torn reports whether the manifest was read from an object with a torn record.
func (m *Manifest) Torn() bool { return m.torn }
