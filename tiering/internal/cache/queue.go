package cache

import (
	"fmt"
	"slices"
	"sort"
	"time"
)

const (
	maxQueued = 16_384
	// A reader that has not asked again for absentAfter seems to have left. One that
	// still waits is woken after half of that, and so asks in time.
	absentAfter = time.Second
)

// A queuedRead is a read that waits for room in the cache.
type queuedRead struct {
	first        Extent
	extents      []Extent
	at, need     int64
	began, asked time.Time
	waiting      wakers
}

func (c *Cache) enqueue(d *queuedRead, w Waker) error {
	at := slices.IndexFunc(c.queue, func(queued *queuedRead) bool { return queued.first == d.first })
	switch {
	case at >= 0:
		d.began, d.waiting = c.queue[at].began, c.queue[at].waiting
		c.queue[at] = d
	case len(c.queue) == maxQueued:
		return fmt.Errorf("%d reads are waiting for the bucket already", maxQueued)
	default:
		if d.began = c.absent[d.first]; d.began.IsZero() {
			d.began = d.asked
		}
		delete(c.absent, d.first)
		at = sort.Search(len(c.queue), func(i int) bool { return c.queue[i].began.After(d.began) })
		c.queue = slices.Insert(c.queue, at, d)
	}
	d.waiting.add(w)
	c.serveQueue()
	return nil
}

// serveQueue starts the downloads of the queued reads, in their order of arrival.
func (c *Cache) serveQueue() {
	now := time.Now()
	if len(c.queue) > 0 && now.Sub(c.reviewed) >= partialLease {
		c.reviewQueue(now)
	}
	for ; len(c.queue) > 0; c.queue = slices.Delete(c.queue, 0, 1) {
		d := c.queue[0]
		wanted, _ := c.needed(d.extents, d.at, d.need) // The same call succeeded when the read was queued.
		held := c.hold(wanted, now, true)
		c.startDownloads()
		if !held {
			c.alarm.Reset(partialLease)
			return
		}
		c.wake(&d.waiting)
	}
	clear(c.absent)
}

// reviewQueue drops the reads whose readers seem to have left, and frees their blocks for the readers that still wait.
// A reader that comes back while others wait gets its old place.
func (c *Cache) reviewQueue(now time.Time) {
	c.reviewed = now
	c.queue = slices.DeleteFunc(c.queue, func(d *queuedRead) bool {
		silence := now.Sub(d.asked)
		if silence >= absentAfter/2 {
			c.wake(&d.waiting)
		}
		if silence >= absentAfter && len(c.absent) < maxQueued {
			c.absent[d.first] = d.began
		}
		return silence >= absentAfter
	})
	// Only a reader that has kept asking may take room, or a slow one would lose its own blocks between two fetches.
	if slices.ContainsFunc(c.queue, func(d *queuedRead) bool { return d.asked.Sub(d.began) >= absentAfter/2 }) {
		c.blocks.endAbandoned(now)
	}
}
