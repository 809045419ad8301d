package entry

import (
	"math"
	"reflect"
	"skerry/internal/testkit/limittest"
	"skerry/storage/internal/segment"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"pgregory.net/rapid"
)

func decodeAll(payload []byte) (entries []Stored, err error) {
	_, err = Decode(payload, 4096, func(e Stored) { entries = append(entries, e) })
	return entries, err
}

func TestAnEntryReadsBackWithinTheRoomThatItIsGiven(t *testing.T) {
	type logEntry struct {
		Entry
		log segment.LogID
	}
	limittest.Each(t, 200, func(t *rapid.T) logEntry {
		kind := Kind(rapid.Int8Range(int8(Create), int8(KindsEnd)-1).Draw(t, "kind"))
		return logEntry{Entry{kind, limittest.Number(t), limittest.Bytes(t, 3<<20)}, segment.LogID(limittest.Number(t))}
	}, func(e logEntry) {
		payload := e.AppendTo(make([]byte, CommitHeaderBytes), e.log)
		got, err := decodeAll(payload)
		if err != nil || len(got) != 1 || !reflect.DeepEqual(logEntry{got[0].Entry, got[0].Log}, e) ||
			len(payload) > CommitHeaderBytes+SmallBytes+len(e.Data) {
			t.Errorf("an entry with %d bytes of data takes %d, and reads back as another: %v",
				len(e.Data), len(payload), err)
		}
	})
}

func TestASpanReadsBackWithinTheRoomThatItIsGiven(t *testing.T) {
	limittest.Each(t, 200, func(t *rapid.T) Span {
		n := limittest.Number
		return Span{From: n(t), DirectFrom: n(t), DirectTo: n(t), To: n(t), Repeated: n(t)}
	}, func(sp Span) {
		encoded := sp.AppendTo(nil, math.MaxInt64, math.MaxUint32)
		r := kbin.Reader{Src: encoded[len(appendHeader(nil, Append, math.MaxInt64)):]}
		got, checksum := decodeSpan(&r)
		if got != sp || sp.HasDirect() != (checksum == math.MaxUint32) || len(r.Src) > 0 || len(encoded) > SmallBytes {
			t.Errorf("%+v takes %d bytes, and reads back as %+v", sp, len(encoded), got)
		}
	})
}
