package transactions

import (
	"errors"
	"io"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/vfs"
	"skerry/storage/internal/slots"
)

// storeEvery spares a partition with few aborts another file to write and sync at each checkpoint.
const storeEvery = 16

var format = slots.Format{Magic: [4]byte{'S', 'K', 'A', 1}, EntryBytes: 32}

// Abort describes one abort marker.
type Abort struct {
	Producer int64
	// First is the transaction's first offset, or Marker if it has no record in the log.
	First, Marker int64
	// Stable is the last stable offset after the marker. No later abort reaches below it.
	Stable int64
}

// Aborts is the index of a segment's abort markers, in their order. The newest
// live in memory and in checkpoints, and the rest in a side file. The zero value
// is empty, and a copy is a snapshot that later calls to Add leave alone.
type Aborts struct {
	floor     int64
	stored    int   // entries in the side file
	storedEnd int64 // the offset after the last marker of those
	recent    []Abort
}

// Add notes a marker at the end of the segment.
func (x *Aborts) Add(a Abort) {
	if x.End() == 0 {
		x.floor = min(a.First, a.Stable)
	}
	x.recent = append(x.recent, a)
}

// Floor is the last stable offset just before the first marker. The log from
// there on is enough to rebuild the index.
func (x *Aborts) Floor() int64 { return x.floor }

// End is the offset after the last marker, or 0 if there is none.
func (x *Aborts) End() int64 {
	if n := len(x.recent); n > 0 {
		return x.recent[n-1].Marker + 1
	}
	return x.storedEnd
}

// StoredEnd is End for the side file alone. A search from there on does not read it.
func (x *Aborts) StoredEnd() int64 { return x.storedEnd }

// Due is how many entries should move to the side file now.
func (x *Aborts) Due(sealed bool) int {
	if sealed || len(x.recent) >= storeEvery {
		return len(x.recent)
	}
	return 0
}

// Store writes the n oldest entries in memory to the side file. It first empties
// a file that is not this index's, since the new entries would vouch for the old.
func (x *Aborts) Store(file vfs.File, n int) error {
	if _, _, err := x.LastStored(file); errors.Is(err, slots.ErrDamaged) {
		if err := file.Truncate(0); err != nil {
			return err
		}
	}
	return slots.Write(format, file, x.stored, x.recent[:n], Abort.appendTo)
}

// LastStored returns the side file's last entry, if it should have any. It fails for one that does not end as x says.
func (x *Aborts) LastStored(file io.ReaderAt) (last Abort, ok bool, err error) {
	if x.stored == 0 {
		return last, false, nil
	}
	var stored slots.Reader
	stored.Reset(format, file, x.stored)
	b, err := stored.Last()
	if last = decodeAbort(&kbin.Reader{Src: b}); err == nil && last.Marker+1 != x.storedEnd {
		err = slots.ErrDamaged
	}
	return last, err == nil, err
}

// Stored notes that Store has written the n oldest entries in memory.
func (x *Aborts) Stored(n int) {
	if n > 0 {
		x.stored, x.storedEnd, x.recent = x.stored+n, x.recent[n-1].Marker+1, slices.Clone(x.recent[n:])
	}
}

// Search appends the transactions that overlap the offsets from..to, and reports
// whether that is all of them, whatever later segments hold.
func (x *Aborts) Search(found []Abort, file io.ReaderAt, from, to int64) (_ []Abort, complete bool, err error) {
	var stored *slots.Reader
	first := x.stored
	if from < x.storedEnd {
		stored, first = new(slots.Reader), 0
		stored.Reset(format, file, x.stored)
	}
	entry := func(number int) Abort {
		if number >= x.stored {
			return x.recent[number-x.stored]
		}
		var b []byte
		if err == nil {
			b, err = stored.Entry(number)
		}
		return decodeAbort(&kbin.Reader{Src: b})
	}
	count := x.stored + len(x.recent)
	number := first + sort.Search(count-first, func(i int) bool { return entry(first+i).Marker >= from })
	for ; number < count && !complete && err == nil; number++ {
		a := entry(number)
		if a.First < min(to, a.Marker) {
			found = append(found, a)
		}
		complete = a.Stable >= to
	}
	return found, complete, err
}

// AppendTo encodes the index for a checkpoint.
func (x *Aborts) AppendTo(b []byte) []byte {
	b = kbin.AppendVarlong(kbin.AppendVarlong(kbin.AppendVarlong(b, x.floor), int64(x.stored)), x.storedEnd)
	b = kbin.AppendCompactArrayLen(b, len(x.recent))
	for _, a := range x.recent {
		b = a.appendTo(b)
	}
	return b
}

// DecodeAborts is the inverse of AppendTo.
func DecodeAborts(r *kbin.Reader) Aborts {
	x := Aborts{floor: r.Varlong(), stored: int(r.Varlong()), storedEnd: r.Varlong()}
	for range r.CompactArrayLen() {
		x.recent = append(x.recent, decodeAbort(r))
	}
	return x
}

func (a Abort) appendTo(b []byte) []byte {
	return kbin.AppendInt64(kbin.AppendInt64(kbin.AppendInt64(kbin.AppendInt64(b, a.Producer), a.First), a.Marker), a.Stable)
}

func decodeAbort(r *kbin.Reader) Abort {
	return Abort{Producer: r.Int64(), First: r.Int64(), Marker: r.Int64(), Stable: r.Int64()}
}
