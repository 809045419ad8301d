package cache

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// ask is Ready, under the lock.
func (c *Cache) ask(run []Extent, at, need int64, w Waker) (available int64, err error) {
	now := time.Now()
	c.idle.Reset(idleAfter)
	wanted, err := c.needed(run, at, need)
	if err != nil {
		return 0, err
	}
	defer c.startDownloads()
	if !c.hold(wanted, now, len(c.queue) == 0) {
		c.stats.Misses++
		return 0, c.enqueue(&demand{first: wanted[0].id, run: run, at: at, need: need, asked: now}, w)
	}
	c.readAhead(run, at, now)
	for _, p := range slices.Backward(wanted) {
		switch b := c.blocks.find(p.id); {
		case b == nil: // ristretto has just dropped it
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
	for p := range pieces(run, at) {
		if !c.blocks.find(p.id).arrived() {
			break
		}
		available += p.bytes()
	}
	return available, nil
}

// needed returns the pieces that hold a need, or as many as one reader may claim.
func (c *Cache) needed(run []Extent, at, need int64) (wanted []piece, err error) {
	left := max(need, 1)
	for p := range pieces(run, at) {
		wanted = append(wanted, p)
		if left -= p.bytes(); left <= 0 || len(wanted) == c.blocks.capacity/4 {
			return wanted, nil
		}
	}
	return nil, fmt.Errorf("%d bytes at %d lie past the end of the extents: %w", need, at, io.ErrUnexpectedEOF)
}

// hold leases all of a need or none of it, since readers that each held a part could block each other.
// Unless mayAdd, it succeeds only if every block is here or on its way.
func (c *Cache) hold(wanted []piece, now time.Time, mayAdd bool) bool {
	missing, own := 0, 0
	for _, p := range wanted {
		b := c.blocks.held[p.id]
		if b != nil && b.err != nil && b.displaceable(now) { // it has been reported, so try again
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
			b.until = now.Add(demandLease)
		}
	}
	var streak int64
	need := make([]*block, len(wanted))
	for i, p := range wanted {
		b := c.blocks.find(p.id)
		if b == nil {
			if b = c.request(p, streak, now); b == nil {
				return false // ristretto dropped one that was counted
			}
		}
		need[i], streak = b, b.streak+p.id.Size
	}
	for _, b := range need {
		if c.blocks.held[b.id] == b {
			b.need = need
		}
	}
	return true
}

// advance follows a read that ended in the block at the given position.
func (c *Cache) advance(run []Extent, at int64) {
	c.idle.Reset(idleAfter)
	c.serveQueue()
	c.readAhead(run, at, time.Now())
	c.startDownloads()
}
