package tail

import (
	"errors"
	"fmt"
	"hash/crc32"
)

// ErrChanged means that a page no longer holds what was put in it.
var ErrChanged = errors.New("records have changed in memory, through bad RAM or a bug; " +
	"they are kept off the disk, and a restart recovers them from there")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// fill copies as much of data as fits after a page's first used bytes, and returns how much that is.
func (p *Pool) fill(page int32, used int64, data []byte) int {
	n := copy(p.bytes(page)[used:], data)
	p.pages[page].checksum = crc32.Update(p.pages[page].checksum, castagnoli, data[:n])
	return n
}

// Check verifies the pages that hold the resident bytes from..to. It must precede any write of them
// to the disk, since that write replaces the only good copy, in the segment or in the journal.
func (t *Tail) Check(from, to int64) error {
	for block := t.pool.block; from < to; from += block {
		from -= from % block
		if crc32.Checksum(t.bytesAt(from, t.size), castagnoli) != t.pool.pages[t.pageAt(from)].checksum {
			return fmt.Errorf("block at byte %d: %w", from, ErrChanged)
		}
	}
	return nil
}
