package protocol_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

func TestRecordsWithinPassesOverWhatWouldNotFit(t *testing.T) {
	batch := protocol.NewBatch(1,
		protocol.Record{Key: []byte("long"), Value: make([]byte, 1000)},
		protocol.Record{Key: []byte("many headers"), Value: []byte("v"), Headers: make([]protocol.RecordHeader, 100)},
		protocol.Record{Key: []byte("small"), Value: []byte("v"), Headers: []protocol.RecordHeader{{Key: []byte("h")}}},
	)
	var whole, passed []string
	err := batch.RecordsWithin(500, func(r protocol.Record, ok bool) bool {
		if ok {
			whole = append(whole, string(r.Key)+"="+string(r.Value)+","+string(r.Headers[0].Key))
		} else {
			passed = append(passed, string(r.Key)+"="+string(r.Value))
		}
		return true
	})
	if err != nil || !slices.Equal(whole, []string{"small=v,h"}) ||
		!slices.Equal(passed, []string{"long=", "many headers="}) {
		t.Errorf("whole %q, passed over %q, error %v", whole, passed, err)
	}
}

func TestSelectYieldsWhatIsWantedAndRefusesTooManyHeaders(t *testing.T) {
	batch := protocol.NewBatch(1,
		protocol.Record{Value: []byte("a")},
		protocol.Record{Value: []byte("b"), Headers: make([]protocol.RecordHeader, 30_000)},
		protocol.Record{Value: []byte("c")},
	)
	without := func(unwanted int64) (values string, err error) {
		err = batch.Select(func(offset, _ int64) bool { return offset != unwanted }, func(r protocol.Record) bool {
			values += string(r.Value)
			return true
		})
		return values, err
	}
	if values, err := without(1); values != "ac" || err != nil {
		t.Errorf("passing over the headers: %q, error %v", values, err)
	}
	if values, err := without(2); values != "a" || !errors.Is(err, kerr.InvalidRecord) {
		t.Errorf("wanting them: %q, error %v", values, err)
	}
}
