package checkpoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// A file is "SKC", a version byte, a CRC-32C of the rest, and then in Kafka's primitive types: its owner, its
// number, its parent's number, the store's state, and records. Each of those is its log, as a difference from
// the one before, its kind, its id and its value.
//
// Version 1 has no owner, and says only whether it is full: otherwise its parent is the
// number before. Its records are a log and a value, and all of the kind Whole.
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

// file holds what has changed since its parent. A full one has the parent 0.
type file struct {
	Checkpoint
	number, parent uint64
}

func encode(owner uint32, f file) []byte {
	b := make([]byte, 0, 64+len(f.Store)+weigh(f.Records)+8*len(f.Records))
	b = append(append(b, magic...), version, 0, 0, 0, 0)
	b = kbin.AppendVarlong(kbin.AppendVarlong(kbin.AppendUint32(b, owner), int64(f.number)), int64(f.parent))
	b = kbin.AppendCompactBytes(b, f.Store)
	var log int64
	for _, r := range f.Records {
		b = kbin.AppendVarlong(kbin.AppendInt8(kbin.AppendVarlong(b, r.Log-log), int8(r.Kind)), r.ID)
		b, log = kbin.AppendCompactBytes(b, r.Value), r.Log
	}
	binary.BigEndian.PutUint32(b[4:], crc32.Checksum(b[headerSize:], castagnoli))
	return b
}

func decode(owner uint32, number uint64, b []byte) (file, error) {
	if len(b) < headerSize || string(b[:3]) != magic {
		return file{}, errDamaged
	}
	if b[3] > version {
		return file{}, fmt.Errorf("its format is %d and ours is %d, so %w", b[3], version, errNewer)
	}
	r := &kbin.Reader{Src: b[headerSize:]}
	if b[3] == 0 || binary.BigEndian.Uint32(b[4:]) != crc32.Checksum(r.Src, castagnoli) {
		return file{}, errDamaged
	}
	foreign := b[3] > 1 && r.Uint32() != owner
	if r.Varlong() != int64(number) {
		return file{}, errDamaged
	}
	if foreign {
		return file{}, errForeign
	}
	f := file{number: number}
	if b[3] == 1 {
		f.decodeVersion1(r)
	} else {
		f.decodeBody(r)
	}
	if !r.Ok() || f.parent >= number || !slices.IsSortedFunc(f.Records, compareKeys) {
		return file{}, errDamaged
	}
	return f, nil
}

func (f *file) decodeBody(r *kbin.Reader) {
	f.parent, f.Store = uint64(r.Varlong()), r.CompactBytes()
	// They are counted first, since a slice that grows leaves four times its size as garbage.
	count := 0
	for ahead := *r; len(ahead.Src) > 0; count++ {
		decodeRecord(&ahead, 0)
	}
	f.Records = slices.Grow(f.Records, count)
	for last := (Record{}); len(r.Src) > 0; {
		last = decodeRecord(r, last.Log)
		f.Records = append(f.Records, last)
	}
}

func decodeRecord(r *kbin.Reader, lastLog int64) Record {
	return Record{Log: lastLog + r.Varlong(), Kind: Kind(r.Int8()), ID: r.Varlong(), Value: r.CompactBytes()}
}

func (f *file) decodeVersion1(r *kbin.Reader) {
	if !r.Bool() {
		f.parent = f.number - 1
	}
	for f.Store = r.CompactBytes(); len(r.Src) > 0; {
		f.Records = append(f.Records, Record{Log: r.Varlong(), Value: r.CompactBytes()})
	}
}
