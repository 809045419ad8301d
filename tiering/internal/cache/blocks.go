package cache

import (
	"hash/maphash"
	"iter"
	"slices"
	"time"

	"github.com/dgraph-io/ristretto/v2"

	"skerry/internal/base/memory"
)

const (
	// blockBytes takes half a second at 2 Mbit/s, so a reader does not wait for a whole range.
	blockBytes = 128 << 10
	// spareSlots cover the blocks on their way into ristretto, which takes them in the background.
	spareSlots = 4
	minSlots   = 16
	maxHeld    = 512
	// A block of up to smallBytes, such as an index, is kept at its own size in a separate cache, where a sequential
	// read cannot displace it. That cache gets 1/smallShare of the memory.
	smallBytes = 32 << 10
	smallShare = 16

	// A lease keeps a block from being displaced. The four leases are for a block that a reader has asked for, one that
	// was read ahead, one that is partly read, and one whose download failed.
	readLease    = 5 * time.Second
	aheadLease   = 10 * time.Second
	partialLease = 100 * time.Millisecond
	failureLease = time.Second
)

// A block is a part of an extent, at most blockBytes long.
type block struct {
	id     Extent
	slot   []byte
	source *download // source is nil once the block has arrived or failed.
	err    error
	// sequential is how many bytes were read without a gap before this block, which distinguishes a replay from a seek.
	sequential int64
	ahead      bool // ahead means that no reader has asked for the block yet.
	until      time.Time
	// need has the blocks that were asked for together. On a slow link, the first must be held until all have arrived.
	need    []*block
	waiting wakers
}

// blockRefs yields the blocks of a list of extents, beginning with the block that holds the position at.
func blockRefs(extents []Extent, at int64) iter.Seq[blockRef] {
	return func(yield func(blockRef) bool) {
		from := at
		for _, e := range extents {
			for start := from - from%blockBytes; max(start, from) < e.Size; start += blockBytes {
				id := Extent{e.Key, e.Offset + start, min(blockBytes, e.Size-start)}
				if !yield(blockRef{id: id, skip: max(from-start, 0), extentEnd: e.Offset + e.Size}) {
					return
				}
			}
			from = max(from-e.Size, 0)
		}
	}
}

// A blockRef is a block's place in a list of extents.
type blockRef struct {
	id        Extent
	skip      int64 // skip is the number of bytes before the position that was asked for.
	extentEnd int64 // extentEnd is where the block's extent ends in the object.
}

func (p blockRef) bytes() int64 { return p.id.Size - p.skip }

// blocks is the cache's memory. All its methods need the cache's lock.
type blocks struct {
	region memory.Region
	// free is also how ristretto returns slots, from its own goroutine. A slot is
	// reused only under the lock, so a block that Get returned is safe to copy from.
	free     chan []byte
	held     map[Extent]*block
	capacity int // capacity bounds held.
	ahead    int // ahead counts the held blocks that were read ahead.
	kept     *ristretto.Cache[uint64, *block]
	small    *ristretto.Cache[uint64, *block]
	seed     maphash.Seed
}

func newBlocks(bytes int64) (*blocks, error) {
	slots := max(int((bytes-bytes/smallShare)/blockBytes), minSlots)
	region, err := memory.Map(slots * blockBytes)
	if err != nil {
		return nil, err
	}
	m := &blocks{
		region: region, free: make(chan []byte, slots), held: map[Extent]*block{},
		capacity: min((slots-spareSlots)*4/5, maxHeld), seed: maphash.MakeSeed(),
	}
	for i := range slots {
		m.free <- region[i*blockBytes:][:blockBytes]
	}
	m.kept, err = ristretto.NewCache(&ristretto.Config[uint64, *block]{
		MaxCost: int64(slots - m.capacity - spareSlots), NumCounters: 10 * int64(slots), BufferItems: 64,
		IgnoreInternalCost: true,
		OnExit: func(b *block) {
			if b != nil {
				m.free <- b.slot
			}
		},
	})
	if err == nil {
		m.small, err = ristretto.NewCache(&ristretto.Config[uint64, *block]{
			MaxCost: bytes / smallShare, NumCounters: 4096, BufferItems: 64,
		})
	}
	if err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

// find returns a block that is held or kept, or nil.
func (m *blocks) find(id Extent) *block {
	if b := m.held[id]; b != nil {
		return b
	}
	kept := m.kept
	if id.Size <= smallBytes {
		kept = m.small
	}
	if b, ok := kept.Get(maphash.Comparable(m.seed, id)); ok && b.id == id {
		return b
	}
	return nil
}

func (b *block) arrived() bool { return b != nil && b.source == nil && b.err == nil }

func (b *block) displaceable(now time.Time) bool {
	return b.source == nil && !b.until.After(now) && !slices.ContainsFunc(b.need, func(b *block) bool {
		return b.source != nil
	})
}

// room returns how many blocks could be added now.
func (m *blocks) room(now time.Time) int {
	room := m.capacity - len(m.held)
	for _, b := range m.held {
		if b.displaceable(now) {
			room++
		}
	}
	return room
}

// victim returns the block whose lease ended first, or nil if none has.
func (m *blocks) victim(now time.Time) (first *block) {
	for _, b := range m.held {
		if (first == nil || b.until.Before(first.until)) && b.displaceable(now) {
			first = b
		}
	}
	return first
}

// add holds a new block, or returns nil if there is no room.
func (m *blocks) add(id Extent, now time.Time) *block {
	if len(m.held) == m.capacity {
		old := m.victim(now)
		if old == nil {
			return nil
		}
		m.remove(old)
		if !m.keep(old) {
			m.free <- old.slot
		}
	}
	b := &block{id: id, slot: <-m.free}
	m.held[id] = b
	return b
}

// keep offers a block to ristretto, and reports whether its slot went with it.
func (m *blocks) keep(b *block) bool {
	key := maphash.Comparable(m.seed, b.id)
	switch {
	case b.err != nil:
		return false
	case b.id.Size > smallBytes:
		return m.kept.Set(key, b, 1)
	}
	const blockOverhead = 256
	m.small.Set(key, &block{id: b.id, slot: slices.Clone(b.slot[:b.id.Size]), sequential: b.sequential},
		b.id.Size+blockOverhead)
	return false
}

// remove stops holding a block, and leaves its slot to the caller.
func (m *blocks) remove(b *block) {
	m.setAhead(b, false)
	b.need = nil
	delete(m.held, b.id)
}

func (m *blocks) setAhead(b *block, ahead bool) {
	switch {
	case ahead && !b.ahead:
		m.ahead++
	case b.ahead && !ahead:
		m.ahead--
	}
	b.ahead = ahead
}

// expireAhead stops counting blocks as read ahead once their leases have ended, so that other readers may read ahead.
func (m *blocks) expireAhead(now time.Time) {
	for _, b := range m.held {
		if b.ahead && b.displaceable(now) {
			m.setAhead(b, false)
		}
	}
}

// endAbandoned ends the leases of the blocks that nobody has come for lately.
// They can still be read until they are displaced.
func (m *blocks) endAbandoned(now time.Time) {
	for _, b := range m.held {
		lease := readLease
		if b.ahead {
			lease = aheadLease
		}
		if b.arrived() && b.until.Sub(now) <= lease-absentAfter {
			m.setAhead(b, false)
			b.until = time.Time{}
		}
	}
}

// copyOut copies as much of p as has arrived, and ends the leases of the blocks that it has read.
func (m *blocks) copyOut(extents []Extent, p []byte, at int64) (n int) {
	now := time.Now()
	for ref := range blockRefs(extents, at) {
		b := m.find(ref.id)
		if !b.arrived() {
			break
		}
		copied := copy(p[n:], b.slot[ref.skip:ref.id.Size])
		m.setAhead(b, false)
		b.until, b.need = now, nil
		if int64(copied) < ref.bytes() {
			b.until = now.Add(partialLease)
		}
		if n += copied; n == len(p) {
			break
		}
	}
	return n
}

// drop frees the held blocks that match and are not on their way, and all that ristretto has.
func (m *blocks) drop(match func(*block) bool) {
	for _, b := range m.held {
		if b.source == nil && match(b) {
			m.remove(b)
			m.free <- b.slot
		}
	}
	m.kept.Clear()
	m.small.Clear()
}

func (m *blocks) close() {
	m.kept.Close()
	m.small.Close()
	m.region.Unmap()
}
