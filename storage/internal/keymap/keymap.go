// Package keymap remembers the latest offset of each key in a fixed amount of memory.
package keymap

import "hash/maphash"

// Map holds 128-bit hashes in place of keys. Its seeds are random, so that no
// client can craft a collision that would make compaction drop another key's record.
type Map struct {
	seeds [2]maphash.Seed
	slots []slot
	room  int
}

type slot struct {
	hash [2]uint64
	next int64 // the offset after the key's latest; 0 in an empty slot
}

// New returns a map for up to the given number of keys, at 30 bytes each.
func New(keys int) *Map {
	return &Map{
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		slots: make([]slot, keys+keys/4+1),
		room:  keys,
	}
}

// Put notes a key's offset. It reports false if the key is new and the map is full.
func (m *Map) Put(key []byte, offset int64) bool {
	s, hash := m.find(key)
	if s.next == 0 {
		if m.room == 0 {
			return false
		}
		m.room--
	}
	*s = slot{hash: hash, next: offset + 1}
	return true
}

// Latest returns the last offset put for a key, or -1.
func (m *Map) Latest(key []byte) int64 {
	s, _ := m.find(key)
	return s.next - 1
}

func (m *Map) find(key []byte) (*slot, [2]uint64) {
	hash := [2]uint64{maphash.Bytes(m.seeds[0], key), maphash.Bytes(m.seeds[1], key)}
	for i := int(hash[0] % uint64(len(m.slots))); ; i++ {
		if i == len(m.slots) {
			i = 0
		}
		if s := &m.slots[i]; s.next == 0 || s.hash == hash {
			return s, hash
		}
	}
}
