package keymap

import (
	"bytes"
	"crypto/sha256"
	"hash/maphash"
	"slices"
)

const (
	// A table takes about 10 MiB when it is full.
	tableKeys, tableKeyBytes = 256 << 10, 4 << 20

	// A key that is longer than maxKeyBytes is replaced by digestMark and its SHA-256.
	maxKeyBytes = 256
	digestMark  = 0xff
)

// bounded returns what stands for a key. One that looks like a digest is digested too, so that none can pose as one.
func bounded(key []byte) []byte {
	if len(key) <= maxKeyBytes && (len(key) != 1+sha256.Size || key[0] != digestMark) {
		return key
	}
	sum := sha256.Sum256(key)
	return append([]byte{digestMark}, sum[:]...)
}

// table is a hash table from keys to their latest offsets. It compares the keys themselves.
type table struct {
	maxKeys int
	seed    maphash.Seed
	slots   []int32 // 1 + an index of entries, or 0
	entries []entry
	keys    []byte
}

type entry struct {
	offset   int64
	from, to int32 // They are positions in keys.
}

func newTable(maxKeys int) *table {
	return &table{maxKeys: maxKeys, seed: maphash.MakeSeed(), slots: make([]int32, 256)}
}

func (t *table) key(e entry) []byte { return t.keys[e.from:e.to] }

func (t *table) find(key []byte) *int32 {
	mask := uint64(len(t.slots) - 1)
	for i := maphash.Bytes(t.seed, key); ; i++ {
		if slot := &t.slots[i&mask]; *slot == 0 || bytes.Equal(t.key(t.entries[*slot-1]), key) {
			return slot
		}
	}
}

// put reports false if the key is new and the table is full.
func (t *table) put(key []byte, offset int64) bool {
	slot := t.find(key)
	if *slot != 0 {
		t.entries[*slot-1].offset = offset
		return true
	}
	if len(t.entries) == t.maxKeys || len(t.keys)+len(key) > tableKeyBytes {
		return false
	}
	t.entries = append(t.entries, entry{offset, int32(len(t.keys)), int32(len(t.keys) + len(key))})
	t.keys, *slot = append(t.keys, key...), int32(len(t.entries))
	if 2*len(t.entries) > len(t.slots) {
		t.slots = make([]int32, 2*len(t.slots))
		for i, e := range t.entries {
			*t.find(t.key(e)) = int32(i + 1)
		}
	}
	return true
}

// latest returns -1 for a key that the table lacks.
func (t *table) latest(key []byte) int64 {
	if slot := t.find(key); *slot != 0 {
		return t.entries[*slot-1].offset
	}
	return -1
}

// sortedFrom returns the indexes of the entries from an offset on, in order of key.
func (t *table) sortedFrom(offset int64) []int32 {
	order := make([]int32, 0, len(t.entries))
	for i, e := range t.entries {
		if e.offset >= offset {
			order = append(order, int32(i))
		}
	}
	slices.SortFunc(order, func(a, b int32) int { return bytes.Compare(t.key(t.entries[a]), t.key(t.entries[b])) })
	return order
}

func (t *table) reset() {
	clear(t.slots)
	t.entries, t.keys = t.entries[:0], t.keys[:0]
}
