package delays

import (
	"bytes"
	"testing"

	"skerry/protocol"
)

func FuzzPage(f *testing.F) {
	seed := paginate([]Entry{{Due: 1000, Batch: protocol.NewBatch(1, protocol.Record{Value: []byte("v")})}})[0][0]
	f.Add(seed.Key, seed.Value)
	f.Fuzz(func(t *testing.T, key, value []byte) {
		entries, err := AppendEntries(nil, protocol.NewBatch(1, protocol.Record{Key: key, Value: value}), Fresh, 0)
		if err != nil {
			return
		}
		if again := paginate(entries)[0][0]; !bytes.Equal(again.Key, key) || !bytes.Equal(again.Value, value) {
			t.Fatalf("stored again as %x %x", again.Key, again.Value)
		}
	})
}
