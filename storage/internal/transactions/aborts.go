package transactions

import (
	"errors"
	"io"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/base/disk/vfs"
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
	state *abortsState // It is nil in most segments. It is replaced and never changed, since copies share it.
}

type abortsState struct {
	floor     int64
	stored    int   // It counts the entries in the side file.
	storedEnd int64 // It is the offset after the last stored marker.
	recent    []Abort
}

func (x *Aborts) get() abortsState {
	if x.state == nil {
		return abortsState{}
	}
	return *x.state
}

// Add notes a marker at the end of the segment.
func (x *Aborts) Add(a Abort) {
	next := x.get()
	if x.End() == 0 {
		next.floor = min(a.First, a.Stable)
	}
	next.recent = append(next.recent, a)
	x.state = &next
}

// Floor is the last stable offset just before the first marker. The log from
// there on is enough to rebuild the index.
func (x *Aborts) Floor() int64 { return x.get().floor }

// End is the offset after the last marker, or 0 if there is none.
func (x *Aborts) End() int64 {
	if n := len(x.get().recent); n > 0 {
		return x.get().recent[n-1].Marker + 1
	}
	return x.get().storedEnd
}

// StoredEnd is End for the side file alone. A search from there on does not read it.
func (x *Aborts) StoredEnd() int64 { return x.get().storedEnd }

// Due is how many entries should move to the side file now.
func (x *Aborts) Due(sealed bool) int {
	if sealed || len(x.get().recent) >= storeEvery {
		return len(x.get().recent)
	}
	return 0
}

// Store writes the n oldest entries in memory to the side file. It first empties
// a file that is not this index's, since the new entries would make the old ones look right.
func (x *Aborts) Store(file vfs.File, n int) error {
	if _, _, err := x.LastStored(file); errors.Is(err, slots.ErrDamaged) {
		if err := file.Truncate(0); err != nil {
			return err
		}
	}
	return slots.Write(format, file, x.get().stored, x.get().recent[:n], Abort.appendTo)
}

// LastStored returns the side file's last entry, if it should have any. It fails for one that does not end as x says.
func (x *Aborts) LastStored(file io.ReaderAt) (last Abort, ok bool, err error) {
	if x.get().stored == 0 {
		return last, false, nil
	}
	var stored slots.Reader
	stored.Reset(format, file, x.get().stored)
	b, err := stored.Last()
	if last = decodeAbort(&kbin.Reader{Src: b}); err == nil && last.Marker+1 != x.get().storedEnd {
		err = slots.ErrDamaged
	}
	return last, err == nil, err
}

// Stored notes that Store has written the n oldest entries in memory.
func (x *Aborts) Stored(n int) {
	if n > 0 {
		old := x.get()
		x.state = &abortsState{old.floor, old.stored + n, old.recent[n-1].Marker + 1, slices.Clone(old.recent[n:])}
	}
}

// Search appends the transactions that overlap the offsets from..to, and reports
// whether that is all of them, whatever later segments hold.
func (x *Aborts) Search(found []Abort, file io.ReaderAt, from, to int64) (_ []Abort, complete bool, err error) {
	var stored *slots.Reader
	first := x.get().stored
	if from < x.get().storedEnd {
		stored, first = new(slots.Reader), 0
		stored.Reset(format, file, x.get().stored)
	}
	entry := func(number int) Abort {
		if number >= x.get().stored {
			return x.get().recent[number-x.get().stored]
		}
		var b []byte
		if err == nil {
			b, err = stored.Entry(number)
		}
		return decodeAbort(&kbin.Reader{Src: b})
	}
	count := x.get().stored + len(x.get().recent)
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
	b = kbin.AppendVarlong(kbin.AppendVarlong(b, x.get().floor), int64(x.get().stored))
	b = kbin.AppendVarlong(b, x.get().storedEnd)
	b = kbin.AppendCompactArrayLen(b, len(x.get().recent))
	for _, a := range x.get().recent {
		b = a.appendTo(b)
	}
	return b
}

// DecodeAborts is the inverse of AppendTo.
func DecodeAborts(r *kbin.Reader) Aborts {
	read := abortsState{floor: r.Varlong(), stored: int(r.Varlong()), storedEnd: r.Varlong()}
	for range r.CompactArrayLen() {
		read.recent = append(read.recent, decodeAbort(r))
	}
	if read.floor == 0 && read.stored == 0 && read.storedEnd == 0 && len(read.recent) == 0 {
		return Aborts{}
	}
	return Aborts{new(read)}
}

func (a Abort) appendTo(b []byte) []byte {
	return kbin.AppendInt64(kbin.AppendInt64(kbin.AppendInt64(kbin.AppendInt64(b, a.Producer), a.First), a.Marker),
		a.Stable)
}

func decodeAbort(r *kbin.Reader) Abort {
	return Abort{Producer: r.Int64(), First: r.Int64(), Marker: r.Int64(), Stable: r.Int64()}
}
