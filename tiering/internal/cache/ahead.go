package cache

import "time"

const (
	// leadBytes before a replay comes to the end of its request, the next one is made.
	leadBytes = 32 << 20
	// windowMin is how many blocks ahead a reader may have, however many others there are.
	windowMin = 8
)

// readAhead requests what follows a reader's position: one range at first, and
// more as it proves to be replaying. It uses only room that nobody is waiting for.
func (c *Cache) readAhead(run []Extent, at int64, now time.Time) {
	share := c.blocks.capacity / 2
	blocks := min(max(share/max(c.replays(), 1), windowMin), share)
	if c.blocks.ahead >= share {
		c.blocks.expireAhead(now)
	}
	var streak, window int64
	var replaying bool
	for p := range pieces(run, at) {
		first := streak == 0
		b := c.blocks.find(p.id)
		if b == nil && !first && len(c.queue) == 0 && c.blocks.ahead < share {
			if b = c.request(p, streak, now); b != nil {
				c.blocks.setAhead(b, true)
			}
		}
		if b == nil || b.err != nil {
			break
		}
		if first {
			window, replaying = max(rangeBytes, 2*b.streak), b.streak >= rangeBytes/2
		}
		if b.ahead {
			b.until = now.Add(aheadLease)
		}
		at, streak = at+p.bytes(), max(streak, b.streak)+p.id.Size
		if blocks, window = blocks-1, window-p.id.Size; window <= 0 || blocks == 0 {
			break
		}
	}
	if replaying && len(c.queue) == 0 {
		c.lead(run, at, streak)
	}
}

// replays estimates the readers that are far into a run, from their requests.
func (c *Cache) replays() (count int) {
	for d := range c.downloads {
		if d.stream && d.next > d.start {
			count++
		}
	}
	return count
}

// lead makes the request that a replay will need next, before there is room for its
// blocks. Its answer waits in the socket, and so a round trip costs no time and no memory.
func (c *Cache) lead(run []Extent, at, streak int64) {
	c.startDownloads()
	for end := at + min(leadBytes, 2*streak); at < end && c.streams() < streamsMax; c.startDownloads() {
		p, ok := pieceAt(run, at)
		if !ok || c.blocks.find(p.id) != nil {
			return
		}
		d := c.downloadAt(p.id)
		if d == nil {
			d = c.newDownload(p, streak)
		}
		at += d.end - d.next
	}
}

func pieceAt(run []Extent, at int64) (piece, bool) {
	for p := range pieces(run, at) {
		return p, true
	}
	return piece{}, false
}
