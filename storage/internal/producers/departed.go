package producers

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

const (
	// Past these bounds, ranges widen to cover other producers too. None is ever left out.
	maxRanges, maxRangesOfLog = 1024, 64
	anyName                   = 0
)

// Departed remembers which producers were writing to logs that have been deleted. Such a producer goes on from its
// old sequence in a new log of the same name, and librdkafka would take a refusal as fatal for all of its topics.
// A name is any number but 0. The zero value knows of no producer.
type Departed struct {
	ranges []idRange // The oldest is first.
	// expired is the highest id that any table has forgotten. Its producer may only be silent.
	expired int64
}

type idRange struct{ name, first, last int64 }

func (r idRange) covers(other idRange) bool {
	return (r.name == anyName || r.name == other.name) && r.first <= other.first && other.last <= r.last
}

// Has reports whether a producer may have written to a deleted log of that name.
func (d *Departed) Has(name, id int64) bool { return d.covers(idRange{name, id, id}) }

func (d *Departed) covers(wanted idRange) bool {
	return slices.ContainsFunc(d.ranges, func(r idRange) bool { return r.covers(wanted) })
}

// Expired notes that a table has forgotten a producer.
func (d *Departed) Expired(id int64) { d.expired = max(d.expired, id) }

// Add notes the deletion of a log that has been written to.
func (d *Departed) Add(name int64, t *Table) {
	if d.expired > 0 {
		d.add(idRange{name, 0, d.expired})
	}
	var ids []int64
	for id := range t.All() {
		ids = append(ids, id)
	}
	if len(ids) > maxRangesOfLog {
		d.add(idRange{name, ids[0], ids[len(ids)-1]})
		return
	}
	for _, id := range ids {
		d.add(idRange{name, id, id})
	}
}

func (d *Departed) add(r idRange) {
	if d.covers(r) {
		return
	}
	if d.ranges = append(d.ranges, r); len(d.ranges) > maxRanges {
		a, b := d.ranges[0], d.ranges[1]
		d.ranges = slices.Replace(d.ranges, 0, 2, idRange{anyName, min(a.first, b.first), max(a.last, b.last)})
	}
}

// Clone returns a copy that later changes leave alone.
func (d *Departed) Clone() Departed { return Departed{slices.Clone(d.ranges), d.expired} }

// AppendTo encodes d for a checkpoint.
func (d *Departed) AppendTo(b []byte) []byte {
	b = kbin.AppendCompactArrayLen(kbin.AppendVarlong(b, d.expired), len(d.ranges))
	for _, r := range d.ranges {
		b = kbin.AppendVarlong(kbin.AppendVarlong(kbin.AppendVarlong(b, r.name), r.first), r.last-r.first)
	}
	return b
}

// DecodeDeparted is the inverse of AppendTo.
func DecodeDeparted(r *kbin.Reader) Departed {
	d := Departed{expired: r.Varlong()}
	for range r.CompactArrayLen() {
		name, first := r.Varlong(), r.Varlong()
		d.ranges = append(d.ranges, idRange{name, first, first + r.Varlong()})
	}
	return d
}
