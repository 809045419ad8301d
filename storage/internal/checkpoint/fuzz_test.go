package checkpoint

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"
)

func FuzzCheckpoint(f *testing.F) {
	records := []Record{{Log: 1, Value: []byte("one")}, {Log: 1 << 40, Kind: 2, ID: 9}}
	f.Add(encode(owner, file{Checkpoint{[]byte("store"), records}, 7, 3}))
	f.Add([]byte("SKC\x01....\x0e\x00\x06store\x02\x04one"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= headerSize { // or the checksum would stop nearly every input
			data = append([]byte(nil), data...)
			binary.BigEndian.PutUint32(data[4:], crc32.Checksum(data[headerSize:], castagnoli))
		}
		c, err := decode(owner, 7, data)
		if err != nil {
			return
		}
		encoded := encode(owner, c)
		again, err := decode(owner, 7, encoded)
		if err != nil || again.parent != c.parent || !bytes.Equal(encode(owner, again), encoded) {
			t.Fatalf("%v became %v: %v", c, again, err)
		}
		encoded[len(data)%len(encoded)] ^= 1
		if _, err := decode(owner, 7, encoded); err == nil {
			t.Fatal("a flipped bit went unnoticed")
		}
	})
}
