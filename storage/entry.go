package storage

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/protocol"
)

// A journal record's payload is the commit's time and then its entries. Each
// starts with its kind and its log's id, in Kafka's primitive types.
type entryKind int8

const (
	entryAppend   entryKind = iota + 1
	entryCreate             // number: the first leader epoch
	entryDelete             // number: the hash of its name, or 0
	entryRoll               // number: the next segment's origin; data: the sealed segment's partial block, which cutting the file to size rewrites
	entryTrim               // number: the new start offset
	entryEpoch              // number: the new leader epoch
	entrySwap               // number: the offset up to which segments are replaced; data: the new one's state
	entryEvict              // number: the base offset of a segment that leaves the disk
	entryRecall             // number: the base offset of a segment that is back on it
	entryAdopt              // data: the log's new state
	entryNote               // data: the store's note. It belongs to no log
	entryClock              // data: the clock's history. Nor does this
	entryMend               // as entrySwap, and the data goes on with the offset and new position of each open transaction
	entryLedger             // data: the store's ledger of damage. It belongs to no log
	entryKindsEnd           // not a kind
)

// smallEntryBytes bounds an entry without its data.
const smallEntryBytes = 80

// entry is any change to a log but an append.
type entry struct {
	kind   entryKind
	number int64
	data   []byte
}

func appendEntryHeader(b []byte, kind entryKind, id LogID) []byte {
	return kbin.AppendVarlong(kbin.AppendInt8(b, int8(kind)), int64(id))
}

func (e entry) appendTo(b []byte, id LogID) []byte {
	b = appendEntryHeader(b, e.kind, id)
	return kbin.AppendCompactBytes(kbin.AppendVarlong(b, e.number), e.data)
}

func decodeEntry(r *kbin.Reader, kind entryKind) entry {
	return entry{kind: kind, number: r.Varlong(), data: r.CompactBytes()}
}

// apply makes the change, both live and in recovery.
func (e entry) apply(l *Log) error {
	l.store.changes.noteLog(l)
	if e.kind != entryRoll && e.kind != entryEvict {
		l.store.tier.unsent.noteRewrite(l)
	}
	switch e.kind {
	case entryCreate:
		l.segments, l.epochs = []*segment{l.newSegment(0, 0)}, []epoch{{number: int32(e.number)}}
		l.store.logs[l.id] = l
		l.store.noteConfig(l)
	case entryDelete:
		l.remove(e.number)
	case entryRoll:
		l.roll(e.number)
	case entryTrim:
		l.trim(e.number)
	case entryEpoch:
		l.raiseEpoch(int32(e.number))
	case entrySwap:
		r := kbin.Reader{Src: e.data}
		l.swap(l.decodeSegment(&r, true), e.number)
	case entryMend:
		return l.swapMended(e.data, e.number)
	case entryEvict:
		return l.evict(e.number)
	case entryRecall:
		return l.recalled(e.number)
	case entryAdopt:
		return l.adopt(e.data)
	default:
		return fmt.Errorf("unknown kind of entry %d", e.kind)
	}
	return nil
}

// span is what one commit adds to one segment. The whole blocks runFrom..runTo
// go straight to the segment, and the rest travels in the journal:
//
//	from        runFrom              runTo        to
//	| in journal |  in segment, once  | in journal |
//
// A run may start before from, in a block that the file does not hold yet.
// Without a run, runFrom and runTo equal to.
type span struct {
	from, runFrom, runTo, to int64
	// repeated is how many bytes at from are not new, but those of a partial block.
	repeated int64
}

func (sp span) hasRun() bool   { return sp.runFrom < sp.runTo }
func (sp span) headEnd() int64 { return max(sp.from, sp.runFrom) }

// earlierBytes is how much of the run's first block belongs to earlier spans.
func (sp span) earlierBytes() int64 { return max(sp.from-sp.runFrom, 0) }

// extendHeaders adds a batch to a run's checksum. That covers each batch of the
// span up to its own checksum, which saves reading the bytes again, and last the
// run's earlier bytes.
func extendHeaders(checksum uint32, batch protocol.Batch) uint32 {
	const throughChecksum = 21
	return extendChecksum(checksum, batch[:throughChecksum])
}

// journalBytes bounds the size of the span's entry.
func (sp span) journalBytes() int64 {
	return smallEntryBytes + sp.headEnd() - sp.from + sp.to - sp.runTo
}

// appendTo encodes all but the bytes, which follow.
func (sp span) appendTo(b []byte, id LogID, runChecksum uint32) []byte {
	b = appendEntryHeader(b, entryAppend, id)
	for _, n := range [...]int64{sp.from, sp.repeated, sp.to - sp.from, sp.to - sp.runFrom, sp.to - sp.runTo} {
		b = kbin.AppendVarlong(b, n)
	}
	if sp.hasRun() {
		b = kbin.AppendUint32(b, runChecksum)
	}
	return b
}

func decodeSpan(r *kbin.Reader) (sp span, runChecksum uint32) {
	sp.from, sp.repeated = r.Varlong(), r.Varlong()
	sp.to = sp.from + r.Varlong()
	sp.runFrom, sp.runTo = sp.to-r.Varlong(), sp.to-r.Varlong()
	if sp.hasRun() {
		runChecksum = r.Uint32()
	}
	return sp, runChecksum
}

// spanTo plans the segment's share of the pending commit, were it to end at to.
func (seg *segment) spanTo(to int64) span {
	s := seg.log.store
	sp := span{from: seg.size()}
	if seg.pending > 0 {
		sp = s.commits.pending.steps[seg.pending-1].span
	} else if sp.from == seg.claimed {
		// The partial block will be rewritten, and a power cut may then destroy it whole.
		sp.from, sp.repeated = s.floor(sp.from), sp.from-s.floor(sp.from)
	}
	sp.runFrom, sp.runTo, sp.to = max(s.floor(sp.from), s.ceil(seg.claimed)), s.floor(to), to
	if sp.runTo-sp.runFrom < s.runBytes {
		sp.runFrom, sp.runTo = to, to
	}
	return sp
}
