package writer

import (
	"bytes"
	"reflect"
	"skerry/internal/testkit/limittest"
	"skerry/internal/testkit/memdisk"
	"skerry/protocol"
	"skerry/storage/internal/capture"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/segment"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func drawIncident(t *rapid.T) damage.Incident {
	d := damage.Incident{
		Log:  segment.LogID(limittest.Natural(t)),
		File: "logs/1", What: strings.Repeat("<", limittest.Length(t, 33_000)),
	}
	d.Lost = limittest.Many(t, 200, func(t *rapid.T) damage.OffsetRange {
		return damage.OffsetRange{Last: limittest.Natural(t)}
	})
	return d
}

func TestTheStoresStateReadsBack(t *testing.T) {
	limittest.Each(t, 30, func(t *rapid.T) capture.Store {
		n := limittest.Number
		st := capture.Store{
			Journal: journal.State{
				Boot: uint64(n(t)), Seq: uint64(n(t)), Checksum: uint32(n(t)), Offset: n(t), Zeroed: n(t),
			},
			Clean: rapid.Bool().Draw(t, "clean"), Crashed: rapid.Bool().Draw(t, "crashed"),
			Note: limittest.Bytes(t, 1<<20), Clock: limittest.Bytes(t, 1<<20),
			Scrub: damage.ScrubPosition{Log: segment.LogID(n(t)), Offset: n(t)},
		}
		st.Obsolete = limittest.Many(t, 70_000, func(t *rapid.T) capture.Files {
			return capture.Files{Log: segment.LogID(n(t)), Base: n(t), Generation: n(t)}
		})
		const maxIncidents = 32
		var tracker damage.Tracker
		for _, d := range limittest.Many(t, maxIncidents+1, drawIncident) {
			tracker.NoteQuietly(d)
		}
		st.Ledger = tracker.Ledger()
		st.Ledger.SalvagedBoot = int32(n(t))
		for i := range st.Ledger.Incidents {
			st.Ledger.Incidents[i].Time = time.Unix(0, limittest.Natural(t)).UTC()
		}
		return st
	}, func(st capture.Store) {
		if got, err := capture.DecodeStore(st.Encode()); err != nil || !reflect.DeepEqual(got, st) {
			t.Errorf("a state with %d deletions and a note of %d bytes reads back as another: %v",
				len(st.Obsolete), len(st.Note), err)
		}
	})
}

func FuzzCheckpointStates(f *testing.F) {
	w := open(f, memdisk.New(1), 256<<10, 256<<10)
	l, record := create(f, w), protocol.Record{Value: make([]byte, 200)}
	w.Configure(l, segment.Config{SegmentBytes: 300})
	write(f, w, l, fromProducer(protocol.NewBatch(1, record), 1, 0, 0), protocol.NewTransactionalBatch(2, 0, 1, record))
	ok(f, w.Checkpoint())
	w.Inspect(func(Internals) { f.Add(l.AppendState(nil)) })
	f.Add(capture.Store{
		Obsolete: []capture.Files{{Log: 1}}, Note: []byte("note"), Ledger: damage.Ledger{Losses: 1},
	}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if state, err := capture.DecodeStore(data); err == nil {
			again, err := capture.DecodeStore(state.Encode())
			if err != nil || !bytes.Equal(again.Encode(), state.Encode()) {
				t.Fatalf("the store's state does not come back: %v", err)
			}
		}
		if l := w.newLog(1); l.Decode(data) == nil {
			if err := w.newLog(1).Decode(l.AppendState(nil)); err != nil {
				t.Fatalf("the log's state does not come back: %v", err)
			}
		}
	})
}
