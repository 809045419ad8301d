package entry

import (
	"math"
	"skerry/protocol"
	"skerry/storage/internal/segment"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Span is what one commit adds to one segment. The whole blocks DirectFrom..DirectTo
// go straight to the segment's file, and the rest travels in the journal:
//
//	From        DirectFrom           DirectTo       To
//	| in journal |  in segment, once  | in journal |
//
// The direct write may start before From, in a block that the file does not hold yet.
// Without a direct write, DirectFrom and DirectTo equal To.
type Span struct {
	From, DirectFrom, DirectTo, To int64
	// Repeated is how many bytes at From are not new, but are the old bytes of a partial block.
	Repeated int64
}

// HasDirect reports whether part of the span goes straight to the segment's file.
func (sp Span) HasDirect() bool { return sp.DirectFrom < sp.DirectTo }

// HeadEnd is where the journal's first part of the span ends.
func (sp Span) HeadEnd() int64 { return max(sp.From, sp.DirectFrom) }

// EarlierBytes is how much of the direct write's first block belongs to earlier spans.
func (sp Span) EarlierBytes() int64 { return max(sp.From-sp.DirectFrom, 0) }

// ExtendChecksum adds a batch to the checksum of a direct write. The checksum covers each batch of the span up to
// the batch's own checksum, which saves reading the bytes again, and last the span's EarlierBytes.
func ExtendChecksum(checksum uint32, batch protocol.Batch) uint32 {
	const throughChecksum = 21
	return segment.Checksum(checksum, batch[:throughChecksum])
}

// JournalBytes bounds the size of the span's entry.
func (sp Span) JournalBytes() int64 { return SmallBytes + sp.HeadEnd() - sp.From + sp.To - sp.DirectTo }

// AppendTo encodes all of the span but its bytes, which the caller appends.
func (sp Span) AppendTo(b []byte, id segment.LogID, checksum uint32) []byte {
	b = appendHeader(b, Append, id)
	b = segment.AppendVarlongs(b, sp.From, sp.Repeated, sp.To-sp.From, sp.To-sp.DirectFrom, sp.To-sp.DirectTo)
	if sp.HasDirect() {
		b = kbin.AppendUint32(b, checksum)
	}
	return b
}

func decodeSpan(r *kbin.Reader) (sp Span, checksum uint32) {
	sp.From, sp.Repeated = r.Varlong(), r.Varlong()
	sp.To = sp.From + r.Varlong()
	sp.DirectFrom, sp.DirectTo = sp.To-r.Varlong(), sp.To-r.Varlong()
	if sp.HasDirect() {
		checksum = r.Uint32()
	}
	return sp, checksum
}

// possible reports whether the writer could have made the span.
func (sp Span) possible(block segment.Block) bool {
	ordered := sp.From >= 0 && sp.Repeated >= 0 && sp.Repeated <= sp.To-sp.From &&
		block.Floor(sp.From) <= sp.DirectFrom && sp.DirectFrom <= sp.DirectTo &&
		sp.From <= sp.DirectTo && sp.DirectTo <= sp.To
	aligned := sp.DirectFrom == block.Floor(sp.DirectFrom) && sp.DirectTo == block.Floor(sp.To)
	return ordered && sp.To-sp.From <= math.MaxInt32 && (!sp.HasDirect() || aligned)
}

// Stored is an entry as it is read from the journal.
type Stored struct {
	Log segment.LogID
	Entry
	// The other fields are for an append. Head and Tail are its bytes on either side of the direct write.
	Span       Span
	Checksum   uint32
	Head, Tail []byte
}

// Decode reads a commit's payload, and returns its time. The entries that it visits point into the payload.
func Decode(payload []byte, block segment.Block, visit func(Stored)) (now int64, err error) {
	r := &kbin.Reader{Src: payload}
	for now = r.Int64(); len(r.Src) > 0; {
		var e Stored
		e.Kind, e.Log = Kind(r.Int8()), segment.LogID(r.Varlong())
		if e.Kind != Append {
			e.Number, e.Data = r.Varlong(), r.CompactBytes()
		} else if e.Span, e.Checksum = decodeSpan(r); e.Span.possible(block) {
			e.Head, e.Tail = r.Span(int(e.Span.HeadEnd()-e.Span.From)), r.Span(int(e.Span.To-e.Span.DirectTo))
		} else {
			return 0, ErrMisfit
		}
		visit(e)
	}
	return now, r.Complete()
}
