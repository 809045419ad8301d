package protocol_test

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

func TestAMarkerIsLaidOutAsKafkas(t *testing.T) {
	for commit, kind := range map[bool]byte{false: 0, true: 1} {
		marker := protocol.NewMarker(7, 3, commit, 258, 1000)
		var batch kmsg.RecordBatch
		var record kmsg.Record
		if batch.ReadFrom(marker) != nil || record.ReadFrom(batch.Records) != nil || !marker.ChecksumOK() {
			t.Fatalf("%x does not decode", marker)
		}
		if batch.Attributes != 0x30 || batch.ProducerID != 7 || batch.ProducerEpoch != 3 || batch.FirstSequence != -1 ||
			!bytes.Equal(record.Key, []byte{0, 0, 0, kind}) || !bytes.Equal(record.Value, []byte{0, 0, 0, 0, 1, 2}) {
			t.Errorf("got %+v with %+v", batch, record)
		}
		if got, epoch, ok := marker.Marker(); got != commit || epoch != 258 || !ok {
			t.Errorf("it reads back as %v, %d, %v", got, epoch, ok)
		}
	}
}

func TestOnlyAWholeControlBatchIsAMarker(t *testing.T) {
	lookalike := protocol.NewTransactionalBatch(7, 3, 1000,
		protocol.Record{Key: []byte{0, 0, 0, 1}, Value: make([]byte, 6)})
	emptied, err := protocol.NewMarker(7, 3, true, 0, 1000).Filter(nil, func(protocol.Record) bool { return false })
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range []protocol.Batch{lookalike, emptied} {
		if _, _, ok := b.Marker(); ok || !b.IsTransactional() || !b.ChecksumOK() {
			t.Errorf("%x is taken for a marker, or is not a sound transactional batch", b)
		}
	}
}
