package checkpoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// A file is "SKC", a version byte, a CRC-32C of the rest, and then in Kafka's
// primitive types: its owner, its number, whether it is full, the store's state, and
// the id and state of each log. Version 1 has no owner.
const (
	magic      = "SKC"
	version    = 2
	headerSize = 8
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("the checkpoint is damaged")
	errForeign = errors.New("it is of another data directory than skerry.json: remove whichever was copied here")
	errNewer   = errors.New("a newer version of Skerry wrote it: run that version")
)

func encode(owner uint32, number uint64, full bool, c Checkpoint) []byte {
	size := 64 + len(c.Store)
	for _, state := range c.Logs {
		size += 16 + len(state)
	}
	b := append(append(make([]byte, 0, size), magic...), version, 0, 0, 0, 0)
	b = kbin.AppendVarlong(kbin.AppendUint32(b, owner), int64(number))
	b = kbin.AppendBool(b, full)
	b = kbin.AppendCompactBytes(b, c.Store)
	for _, id := range slices.Sorted(maps.Keys(c.Logs)) {
		b = kbin.AppendVarlong(b, id)
		b = kbin.AppendCompactBytes(b, c.Logs[id])
	}
	binary.BigEndian.PutUint32(b[4:], crc32.Checksum(b[headerSize:], castagnoli))
	return b
}

func decode(owner uint32, number uint64, b []byte) (c Checkpoint, full bool, err error) {
	if len(b) < headerSize || string(b[:3]) != magic {
		return c, false, errDamaged
	}
	if b[3] > version {
		return c, false, fmt.Errorf("its format is %d and ours is %d, so %w", b[3], version, errNewer)
	}
	r := kbin.Reader{Src: b[headerSize:]}
	if b[3] == 0 || binary.BigEndian.Uint32(b[4:]) != crc32.Checksum(r.Src, castagnoli) {
		return c, false, errDamaged
	}
	foreign := b[3] > 1 && r.Uint32() != owner
	if r.Varlong() != int64(number) {
		return c, false, errDamaged
	}
	if foreign {
		return c, false, errForeign
	}
	full = r.Bool()
	c = Checkpoint{Store: r.CompactBytes(), Logs: map[int64][]byte{}}
	for len(r.Src) > 0 {
		id := r.Varlong()
		c.Logs[id] = r.CompactBytes()
	}
	if !r.Ok() {
		return c, false, errDamaged
	}
	return c, full, nil
}
