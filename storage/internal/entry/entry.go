// Package entry is the format of a commit: the payload of one journal record.
//
// A payload is the commit's time and then its entries. Each entry starts with its kind and its log's id, in
// Kafka's primitive types. An append is a [Span], and every other change is an [Entry]. The writer applies an
// entry with the same function when it is new and when recovery replays it.
package entry

import (
	"errors"
	"skerry/storage/internal/segment"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Kind says what an entry does, and what its Number and Data mean.
type Kind int8

// The kinds are stored, so their values never change. Note, Clock and Ledger belong to no log.
const (
	Append   Kind = iota + 1
	Create        // Number is the first leader epoch.
	Delete        // Number is the hash of the log's name, or 0.
	Roll          // Number is the next segment's JoinAt. Data is the partial block that sealing rewrites.
	Trim          // Number is the new start offset.
	Epoch         // Number is the new leader epoch.
	Swap          // Number is the offset up to which segments are replaced. Data is the new segment's state.
	Evict         // Number is the base offset of a segment that leaves the disk.
	Download      // Number is the base offset of a segment that is back on the disk.
	Adopt         // Data is the log's new state.
	Note          // Data is the uploader's note.
	Clock         // Data is the clock's history.
	Repair        // It is a Swap whose Data goes on with the offset and new position of each open transaction.
	Ledger        // Data is the ledger of damage.
	KindsEnd      // It is one more than the last kind.
)

const (
	// CommitHeaderBytes is the size of a commit without entries.
	CommitHeaderBytes = 8
	// SmallBytes bounds the size of an entry without its data.
	SmallBytes = 80
)

// ErrMisfit means that a stored entry cannot be applied.
var ErrMisfit = errors.New("an entry does not fit the state that it follows")

// Entry is any change but an append. The zero value is no change.
type Entry struct {
	Kind   Kind
	Number int64
	Data   []byte
}

// OfStore reports whether the entry belongs to no log.
func (e Entry) OfStore() bool { return e.Kind == Note || e.Kind == Clock || e.Kind == Ledger }

// GapBytes bounds the data of the entry that Gap returns.
const GapBytes = 192

// Gap returns the entry that replaces the segments from first up to an offset with an empty one.
func Gap(first *segment.Segment, end int64) Entry {
	gap := first.Log.NewSegment(first.Base, first.Generation+1)
	gap.Sealed = true
	return Entry{Kind: Swap, Number: end, Data: gap.AppendState(nil)}
}

func appendHeader(b []byte, kind Kind, id segment.LogID) []byte {
	return kbin.AppendVarlong(kbin.AppendInt8(b, int8(kind)), int64(id))
}

// AppendTo encodes the entry.
func (e Entry) AppendTo(b []byte, id segment.LogID) []byte {
	b = appendHeader(b, e.Kind, id)
	return kbin.AppendCompactBytes(kbin.AppendVarlong(b, e.Number), e.Data)
}
