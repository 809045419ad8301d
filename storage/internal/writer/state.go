package writer

import (
	"bytes"
	"encoding/json"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/producers"
	"skerry/storage/internal/segment"

	"github.com/twmb/franz-go/pkg/kbin"
)

// storeState is the part of a checkpoint that belongs to no log. It is stored in Kafka's primitive types.
type storeState struct {
	journal   journal.State
	clean     bool // No journal record follows the checkpoint.
	crashed   bool // Async logs have yet to raise their epochs.
	deletions []*Deletion
	note      []byte
	clock     []byte
	ledger    damage.Ledger
	scrub     damage.ScrubPosition
	departed  producers.Departed
}

// FirstState returns what the first checkpoint of a new data directory stores.
func FirstState(boot int32) []byte {
	return storeState{journal: journal.State{Boot: uint64(boot)}, clean: true}.encode()
}

func (st storeState) encode() []byte {
	j := st.journal
	b := segment.AppendVarlongs(nil, int64(j.Boot), int64(j.Seq), int64(j.Checksum), j.Offset, j.Zeroed)
	b = kbin.AppendBool(kbin.AppendBool(b, st.clean), st.crashed)
	b = kbin.AppendCompactArrayLen(b, len(st.deletions))
	for _, d := range st.deletions {
		b = segment.AppendVarlongs(b, int64(d.Log), d.Base, d.Generation)
	}
	b = kbin.AppendCompactBytes(kbin.AppendCompactBytes(b, st.note), st.clock)
	b = segment.AppendVarlongs(b, int64(st.scrub.Log), st.scrub.Offset)
	return st.departed.AppendTo(kbin.AppendCompactBytes(b, st.ledger.Encode()))
}

func decodeStoreState(b []byte) (storeState, error) {
	r := &kbin.Reader{Src: b}
	st := storeState{
		journal: journal.State{
			Boot: uint64(r.Varlong()), Seq: uint64(r.Varlong()), Checksum: uint32(r.Varlong()),
			Offset: r.Varlong(), Zeroed: r.Varlong(),
		},
		clean:   r.Bool(),
		crashed: r.Bool(),
	}
	for range r.CompactArrayLen() {
		d := &Deletion{Log: segment.LogID(r.Varlong()), Base: r.Varlong(), Generation: r.Varlong(), checkpointed: true}
		st.deletions = append(st.deletions, d)
	}
	st.note, st.clock = bytes.Clone(r.CompactBytes()), bytes.Clone(r.CompactBytes())
	st.scrub = damage.ScrubPosition{Log: segment.LogID(r.Varlong()), Offset: r.Varlong()}
	if err := json.Unmarshal(r.CompactBytes(), &st.ledger); err != nil {
		return st, err
	}
	if len(r.Src) > 0 { // Format 1 ends here.
		st.departed = producers.DecodeDeparted(r)
	}
	return st, r.Complete()
}
