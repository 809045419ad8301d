package batchscan

import (
	"hash/crc32"

	"skerry/protocol"
)

// unguardedBytes start each batch, and its own checksum covers none of them.
const unguardedBytes = 21

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Chunk is batches that have failed the checksum which covers them all.
type Chunk struct {
	Data []byte
	// Checksum is the CRC-32C that Data should give, starting from Seed.
	Seed, Checksum uint32
	// First and End bound the offsets.
	First, End int64
	EpochAt    func(offset int64) int32
}

// Correct repairs Data if all of its damage is in fields that can be worked out again, and reports
// whether it then passes every checksum. It never changes a record. If it fails, Data is of no use.
func (s Chunk) Correct() bool { return s.correctOneByte() || s.stampAgain() }

func (s Chunk) checksum() uint32 { return crc32.Update(s.Seed, castagnoli, s.Data) }

// correctOneByte runs the CRC backwards from its error, which shrinks to one byte where one byte could cause it.
// That happens by chance too, so only the start of a batch is corrected, where other checks can confirm it.
func (s Chunk) correctOneByte() bool {
	wrong := s.checksum() ^ s.Checksum
	for at := len(s.Data) - 1; at >= 0; at-- {
		for range 8 {
			carry := wrong >> 31
			wrong = (wrong^carry*crc32.Castagnoli)<<1 | carry
		}
		if wrong > 0xff {
			continue
		}
		s.Data[at] ^= byte(wrong)
		if s.confirms(at) {
			return true
		}
		s.Data[at] ^= byte(wrong)
	}
	return false
}

// confirms reports whether all batches are sound and in order, and a byte is at the start of one in its right epoch.
func (s Chunk) confirms(at int) (found bool) {
	next := s.First
	for rest := protocol.Batch(s.Data); len(rest) > 0; rest = rest[rest.Size():] {
		if !rest.ChecksumOK() || rest.BaseOffset() < next {
			return false
		}
		if 0 <= at && at < unguardedBytes {
			found = rest.LeaderEpoch() == s.EpochAt(rest.BaseOffset())
		}
		at, next = at-rest.Size(), rest.LastOffset()+1
	}
	return found && next == s.End
}

// stampAgain gives the batches the offsets and epochs that they have if compaction has left no gaps.
func (s Chunk) stampAgain() bool {
	next := s.First
	for rest := protocol.Batch(s.Data); len(rest) > 0; rest = rest[rest.Size():] {
		if !rest.ChecksumOK() {
			return false
		}
		rest.Stamp(next, s.EpochAt(next))
		next = rest.LastOffset() + 1
	}
	return s.checksum() == s.Checksum
}
