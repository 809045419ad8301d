package storage

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/storage/internal/index"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/producers"
	"skerry/storage/internal/transactions"
)

// This file is what a checkpoint stores, in Kafka's primitive types.

func appendVarlongs(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = kbin.AppendVarlong(b, n)
	}
	return b
}

// storeState is the part of a checkpoint that belongs to no log.
type storeState struct {
	journal  journal.State
	clean    bool // no journal record follows
	crashed  bool // async logs have yet to raise their epochs
	graves   []*grave
	note     []byte
	clock    []byte
	ledger   Ledger
	scrubbed scrubPlace
	departed producers.Departed
}

func (st storeState) encode() []byte {
	j := st.journal
	b := appendVarlongs(nil, int64(j.Boot), int64(j.Seq), int64(j.Checksum), j.Offset, j.Zeroed)
	b = kbin.AppendBool(kbin.AppendBool(b, st.clean), st.crashed)
	b = kbin.AppendCompactArrayLen(b, len(st.graves))
	for _, g := range st.graves {
		b = appendVarlongs(b, int64(g.log), g.base, g.generation)
	}
	b = kbin.AppendCompactBytes(kbin.AppendCompactBytes(b, st.note), st.clock)
	b = appendVarlongs(b, int64(st.scrubbed.log), st.scrubbed.offset)
	return st.departed.AppendTo(kbin.AppendCompactBytes(b, st.ledger.encode()))
}

func decodeStoreState(b []byte) (storeState, error) {
	r := &kbin.Reader{Src: b}
	st := storeState{
		journal: journal.State{Boot: uint64(r.Varlong()), Seq: uint64(r.Varlong()), Checksum: uint32(r.Varlong()), Offset: r.Varlong(), Zeroed: r.Varlong()},
		clean:   r.Bool(),
		crashed: r.Bool(),
	}
	for range r.CompactArrayLen() {
		st.graves = append(st.graves, &grave{log: LogID(r.Varlong()), base: r.Varlong(), generation: r.Varlong(), published: true})
	}
	st.note, st.clock = bytes.Clone(r.CompactBytes()), bytes.Clone(r.CompactBytes())
	st.scrubbed = scrubPlace{log: LogID(r.Varlong()), offset: r.Varlong()}
	if err := json.Unmarshal(r.CompactBytes(), &st.ledger); err != nil {
		return st, err
	}
	if len(r.Src) > 0 { // version 1 ends here
		st.departed = producers.DecodeDeparted(r)
	}
	return st, r.Complete()
}

func (l *Log) appendState(b []byte) []byte { return l.appendWith(b, l.segments, &l.producers) }

// appendHead is appendState with only the given segments, and no producers.
func (l *Log) appendHead(b []byte, segments []*segment) []byte {
	return l.appendWith(b, segments, new(producers.Table))
}

func (l *Log) appendWith(b []byte, segments []*segment, table *producers.Table) []byte {
	b = appendVarlongs(b, l.start, l.cleanedTo)
	b = kbin.AppendCompactArrayLen(b, len(l.epochs))
	for _, e := range l.epochs {
		b = appendVarlongs(b, int64(e.number), e.start)
	}
	b = kbin.AppendCompactArrayLen(b, len(segments))
	for _, seg := range segments {
		b = seg.appendState(b)
	}
	return l.appendTiers(l.open.AppendTo(table.AppendTo(b)), segments)
}

// appendTiers adds nothing for a log that has never had to do with a second tier.
func (l *Log) appendTiers(b []byte, segments []*segment) []byte {
	tiered := func(seg *segment) bool { return seg.origin > 0 || seg.uploaded > 0 }
	if l.tieredEnd == 0 && !l.mirrored && !slices.ContainsFunc(segments, tiered) {
		return b
	}
	b = kbin.AppendBool(kbin.AppendVarlong(b, l.tieredEnd), l.mirrored)
	for _, seg := range segments {
		b = seg.appendTier(b)
	}
	return b
}

func (seg *segment) appendTier(b []byte) []byte {
	return kbin.AppendBool(appendVarlongs(b, seg.origin, seg.uploaded), seg.remote)
}

func (seg *segment) decodeTier(r *kbin.Reader) {
	seg.origin, seg.uploaded, seg.remote = r.Varlong(), r.Varlong(), r.Bool()
}

func (l *Log) decodeTiers(r *kbin.Reader) {
	if len(r.Src) == 0 {
		return
	}
	l.tieredEnd, l.mirrored = r.Varlong(), r.Bool()
	for _, seg := range l.segments {
		seg.decodeTier(r)
	}
}

func (s *Store) decodeLog(id LogID, b []byte) (*Log, error) {
	r := &kbin.Reader{Src: b}
	l := &Log{store: s, config: &noConfig, id: id, start: r.Varlong(), cleanedTo: r.Varlong()}
	for range r.CompactArrayLen() {
		l.epochs = append(l.epochs, epoch{number: int32(r.Varlong()), start: r.Varlong()})
	}
	for left := r.CompactArrayLen(); left > 0; left-- {
		l.segments = append(l.segments, l.decodeSegment(r, left > 1))
		l.abortsEnd = max(l.abortsEnd, l.active().aborts.End())
	}
	l.producers, l.open = producers.Decode(r), transactions.DecodeOpen(r)
	l.decodeTiers(r)
	if len(l.epochs) == 0 || len(l.segments) == 0 {
		return nil, kbin.ErrNotEnoughData
	}
	l.show(l.frontier())
	return l, r.Complete()
}

// appendState describes the segment as it will be once the checkpoint has written its indexes.
func (seg *segment) appendState(b []byte) []byte {
	x, aborts := seg.index, seg.aborts
	x.Stored(x.Due(seg.sealed))
	aborts.Stored(aborts.Due(seg.sealed))
	b = appendVarlongs(b, seg.base, seg.generation, seg.firstTimestamp, seg.firstAppend, seg.deleteHorizon)
	return aborts.AppendTo(x.AppendTo(b))
}

func (l *Log) decodeSegment(r *kbin.Reader, sealed bool) *segment {
	seg := l.newSegment(r.Varlong(), r.Varlong())
	seg.firstTimestamp, seg.firstAppend, seg.deleteHorizon = r.Varlong(), r.Varlong(), r.Varlong()
	seg.index, seg.aborts, seg.sealed = index.Decode(r), transactions.DecodeAborts(r), sealed
	seg.inFile()
	return seg
}
