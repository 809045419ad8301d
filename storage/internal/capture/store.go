package capture

import (
	"bytes"
	"encoding/json"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/producers"
	"skerry/storage/internal/segment"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Store is the part of a checkpoint that belongs to no log. It is stored in Kafka's primitive types.
type Store struct {
	Journal  journal.State
	Clean    bool // No journal record follows the checkpoint.
	Crashed  bool // Async logs have yet to raise their epochs.
	Obsolete []Files
	Note     []byte
	Clock    []byte
	Ledger   damage.Ledger
	Scrub    damage.ScrubPosition
	Departed producers.Departed
}

// Files names the files of one segment, or of a whole log.
type Files struct {
	Log segment.LogID
	// Base and Generation name a segment. Base is WholeLog for the log's directory.
	Base, Generation int64
}

// WholeLog is the Base that stands for all of a log's files.
const WholeLog = -1

// FirstState returns what the first checkpoint of a new data directory stores.
func FirstState(boot int32) []byte {
	return Store{Journal: journal.State{Boot: uint64(boot)}, Clean: true}.Encode()
}

// Encode returns the stored form.
func (st Store) Encode() []byte {
	j := st.Journal
	b := segment.AppendVarlongs(nil, int64(j.Boot), int64(j.Seq), int64(j.Checksum), j.Offset, j.Zeroed)
	b = kbin.AppendBool(kbin.AppendBool(b, st.Clean), st.Crashed)
	b = kbin.AppendCompactArrayLen(b, len(st.Obsolete))
	for _, d := range st.Obsolete {
		b = segment.AppendVarlongs(b, int64(d.Log), d.Base, d.Generation)
	}
	b = kbin.AppendCompactBytes(kbin.AppendCompactBytes(b, st.Note), st.Clock)
	b = segment.AppendVarlongs(b, int64(st.Scrub.Log), st.Scrub.Offset)
	return st.Departed.AppendTo(kbin.AppendCompactBytes(b, st.Ledger.Encode()))
}

// DecodeStore reads the stored form of any format.
func DecodeStore(b []byte) (Store, error) {
	r := &kbin.Reader{Src: b}
	st := Store{
		Journal: journal.State{
			Boot: uint64(r.Varlong()), Seq: uint64(r.Varlong()), Checksum: uint32(r.Varlong()),
			Offset: r.Varlong(), Zeroed: r.Varlong(),
		},
		Clean:   r.Bool(),
		Crashed: r.Bool(),
	}
	for range r.CompactArrayLen() {
		d := Files{Log: segment.LogID(r.Varlong()), Base: r.Varlong(), Generation: r.Varlong()}
		st.Obsolete = append(st.Obsolete, d)
	}
	st.Note, st.Clock = bytes.Clone(r.CompactBytes()), bytes.Clone(r.CompactBytes())
	st.Scrub = damage.ScrubPosition{Log: segment.LogID(r.Varlong()), Offset: r.Varlong()}
	if err := json.Unmarshal(r.CompactBytes(), &st.Ledger); err != nil {
		return st, err
	}
	if len(r.Src) > 0 { // Format 1 ends here.
		st.Departed = producers.DecodeDeparted(r)
	}
	return st, r.Complete()
}
