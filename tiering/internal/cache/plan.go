package cache

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// ask is Ready, under the lock.
func (c *Cache) ask(extents []Extent, at, need int64, w Waker) (available int64, err error) {
	now := time.Now()
	c.idle.Reset(idleAfter)
	wanted, err := c.needed(extents, at, need)
	if err != nil {
		return 0, err
	}
	defer c.startDownloads()
	if !c.hold(wanted, now, len(c.queue) == 0) {
		c.stats.Misses++
		return 0, c.enqueue(&queuedRead{first: wanted[0].id, extents: extents, at: at, need: need, asked: now}, w)
	}
	c.readAhead(extents, at, now)
	for _, p := range slices.Backward(wanted) {
		switch b := c.blocks.find(p.id); {
		case b == nil: // Ristretto has just dropped the block.
			c.woken = append(c.woken, w)
		case b.err != nil:
			return 0, b.err
		case b.source != nil:
			b.waiting.add(w)
		default:
			continue
		}
		c.stats.Misses++
		return 0, nil
	}
	c.stats.Hits++
	for p := range blockRefs(extents, at) {
		if !c.blocks.find(p.id).arrived() {
			break
		}
		available += p.bytes()
	}
	return available, nil
}

// needed returns the blocks that hold a range, or as many of them as one reader may hold.
func (c *Cache) needed(extents []Extent, at, need int64) (wanted []blockRef, err error) {
	left := max(need, 1)
	for p := range blockRefs(extents, at) {
		wanted = append(wanted, p)
		if left -= p.bytes(); left <= 0 || len(wanted) == c.blocks.capacity/4 {
			return wanted, nil
		}
	}
	return nil, fmt.Errorf("%d bytes at %d lie past the end of the extents: %w", need, at, io.ErrUnexpectedEOF)
}

// hold leases all the wanted blocks or none, since readers that each held some could block each other. Unless mayAdd is
// set, it succeeds only if every block is in memory or being downloaded.
func (c *Cache) hold(wanted []blockRef, now time.Time, mayAdd bool) bool {
	missing, own := 0, 0
	for _, p := range wanted {
		b := c.blocks.held[p.id]
		if b != nil && b.err != nil && b.displaceable(now) { // The failure has been reported, so try again.
			c.blocks.remove(b)
			c.blocks.free <- b.slot
			b = nil
		}
		if b != nil && b.displaceable(now) {
			own++
		} else if b == nil && c.blocks.find(p.id) == nil {
			missing++
		}
	}
	if missing > 0 && (!mayAdd || missing > c.blocks.room(now)-own) {
		return false
	}
	for _, p := range wanted {
		if b := c.blocks.held[p.id]; b != nil && b.err == nil {
			c.blocks.setAhead(b, false)
			b.until = now.Add(readLease)
		}
	}
	var sequential int64
	need := make([]*block, len(wanted))
	for i, p := range wanted {
		b := c.blocks.find(p.id)
		if b == nil {
			if b = c.request(p, sequential, now); b == nil {
				return false // Ristretto has dropped a block that was counted above.
			}
		}
		need[i], sequential = b, b.sequential+p.id.Size
	}
	for _, b := range need {
		if c.blocks.held[b.id] == b {
			b.need = need
		}
	}
	return true
}

// advance continues read-ahead after a read that ended at the given position.
func (c *Cache) advance(extents []Extent, at int64) {
	c.idle.Reset(idleAfter)
	c.serveQueue()
	c.readAhead(extents, at, time.Now())
	c.startDownloads()
}
