package manifest

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/base/bucket"
	"skerry/storage"
	"skerry/tiering/internal/extent"
)

// Format 1 wrote a record's key with no value, not even its length, if the value had more than 32,767
// bytes. Such a record is torn. Only those of logs and segments grow that large, and all others can still be read.

// salvage is what is known of torn records.
type salvage struct {
	// earlier has the last state that a parent holds of a log.
	earlier map[storage.LogID]string
	// segments lists the segments whose last intact record is in a parent, or nowhere.
	segments []key
}

// lacksValue reports whether a key is followed by the next key, or by the end, in place of its value.
// A kind looks like the length of a value of up to three bytes. Records are in order, which tells the two apart.
func (k key) lacksValue(rest kbin.Reader) bool {
	if k.kind != kindLog && k.kind != kindSegment || !k.accepts(nil) || !k.precedes(rest) {
		return false
	}
	value := rest.CompactBytes()
	return !rest.Ok() || !k.accepts(value) || !k.precedes(rest)
}

// precedes reports whether the rest of an object is empty, or starts with a later key.
func (k key) precedes(rest kbin.Reader) bool {
	if len(rest.Src) == 0 {
		return rest.Ok()
	}
	next := decodeKey(&rest)
	return rest.Ok() && next.kind <= kindGarbage && next.accepts(nil) && k.compare(next) < 0
}

// upgradeRecords converts the records of format 1 to format 2. It copies damaged bytes as they are. A torn log is kept
// without a state, so that its segments still have an owner.
func (m *Manifest) upgradeRecords(records []byte) (upgraded []byte) {
	for len(records) > 0 {
		r := kbin.Reader{Src: records}
		k := decodeKey(&r)
		switch torn := k.lacksValue(r); {
		case torn && k.kind == kindSegment:
			m.torn, m.salvage.segments = true, append(m.salvage.segments, k)
		case torn:
			m.torn, upgraded = true, appendRecord(upgraded, k, kbin.AppendBool(nil, k == logKey(storage.CatalogLog)))
		default:
			r.CompactBytes()
			upgraded = append(upgraded, records[:len(records)-len(r.Src)]...)
		}
		records = r.Src
	}
	return upgraded
}

// mergeSalvage must be called before the records of a later part replace those of m.
func (m *Manifest) mergeSalvage(later *Manifest) {
	m.torn = m.torn || later.torn
	m.salvage.segments = slices.DeleteFunc(m.salvage.segments, func(k key) bool {
		_, in := later.table.find(k)
		return in >= 0 || slices.Contains(later.salvage.segments, k)
	})
	m.salvage.segments = append(m.salvage.segments, later.salvage.segments...)
	if !later.torn {
		return
	}
	for r := range later.table.ofKind(kindLog) {
		if before := m.table.value(r.key); len(r.value) == 1 && len(before) > 1 {
			if m.salvage.earlier == nil {
				m.salvage.earlier = map[storage.LogID]string{}
			}
			m.salvage.earlier[storage.LogID(r.parts[0])] = string(before[1:])
		}
	}
}

// LoadToRestore is like Load, but also looks for torn records in the manifests before the claims of unfinished
// restores. A claim does not store what is known of them, and nothing is deleted until a restore has finished.
func LoadToRestore(ctx context.Context, site bucket.Bucket, number int64, known *Manifest) (*Manifest, error) {
	m, err := Load(ctx, site, number, known)
	if err != nil {
		return nil, err
	}
	for at := m; !m.torn && at.mayBeClaim(); {
		// One object usually shows a different commit, which saves reading its parents.
		at, err = get(ctx, site, at.Number-1)
		if err == nil && at.Seq == m.Seq {
			at, err = Load(ctx, site, at.Number, nil)
		}
		switch {
		case errors.Is(err, bucket.ErrNotFound) || errors.Is(err, extent.ErrDamaged):
			return m, nil
		case err != nil:
			return nil, err
		case at.Seq != m.Seq || at.Reaches != m.Reaches:
			return m, nil
		}
		m.torn, m.salvage = at.torn, at.salvage
	}
	return m, nil
}

// mayBeClaim reports whether a manifest is the first of its writer's, and follows another.
func (h *Header) mayBeClaim() bool {
	before, known := h.WriterOf(h.Number - 1)
	return known && before != h.Writer()
}

// EarlierState returns the last state that is known of a log that has none, or nil.
func (m *Manifest) EarlierState(id storage.LogID) []byte { return []byte(m.salvage.earlier[id]) }

// TornSegments lists the segments that the manifest has in an earlier state, or lacks, because their records were torn.
func (m *Manifest) TornSegments() (ids []storage.SegmentID) {
	for _, k := range m.salvage.segments {
		ids = append(ids, k.segment())
	}
	return ids
}

// Torn reports whether the manifest was read from an object with a torn record.
func (m *Manifest) Torn() bool { return m.torn }
