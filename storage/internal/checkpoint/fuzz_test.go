package checkpoint

import (
	"encoding/binary"
	"hash/crc32"
	"reflect"
	"testing"
)

func FuzzCheckpoint(f *testing.F) {
	f.Add(encode(9, 7, true, Checkpoint{Store: []byte("store"), Logs: map[int64][]byte{1: []byte("one"), 1 << 40: {}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= headerSize { // or the checksum would stop nearly every input
			data = append([]byte(nil), data...)
			binary.BigEndian.PutUint32(data[4:], crc32.Checksum(data[headerSize:], castagnoli))
		}
		c, full, err := decode(9, 7, data)
		if err != nil {
			return
		}
		encoded := encode(9, 7, full, c)
		again, againFull, err := decode(9, 7, encoded)
		if err != nil || againFull != full || !reflect.DeepEqual(encode(9, 7, full, again), encoded) {
			t.Fatalf("%v became %v: %v", c, again, err)
		}
		encoded[len(data)%len(encoded)] ^= 1
		if _, _, err := decode(9, 7, encoded); err == nil {
			t.Fatal("a flipped bit went unnoticed")
		}
	})
}
