package cache

import (
	"fmt"
	"io"
	"slices"
	"time"
)

const (
	// A reader that has not asked again for this long loses its place in the queue.
	queueLease = time.Minute
	queueMax   = 16_384
)

// A demand is a reader's need that waits for room.
type demand struct {
	first    Extent
	run      []Extent
	at, need int64
	asked    time.Time
	waiting  wakers
}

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

func (c *Cache) enqueue(d *demand, w Waker) error {
	at := slices.IndexFunc(c.queue, func(queued *demand) bool { return queued.first == d.first })
	switch {
	case at >= 0:
		d.waiting = c.queue[at].waiting
		c.queue[at] = d
	case len(c.queue) == queueMax:
		return fmt.Errorf("%d reads are waiting for the bucket already", queueMax)
	default:
		c.queue = append(c.queue, d)
	}
	d.waiting.add(w)
	c.serveQueue()
	return nil
}

// serveQueue starts the downloads of those who wait for room, in their order of arrival.
func (c *Cache) serveQueue() {
	for now := time.Now(); len(c.queue) > 0; c.queue = slices.Delete(c.queue, 0, 1) {
		d := c.queue[0]
		if now.Sub(d.asked) < queueLease {
			wanted, _ := c.needed(d.run, d.at, d.need) // it passed when it was queued
			held := c.hold(wanted, now, true)
			c.startDownloads()
			if !held {
				c.alarm.Reset(partialLease)
				return
			}
		}
		c.wake(&d.waiting)
	}
}
