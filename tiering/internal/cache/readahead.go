package cache

import "time"

const (
	// leadBytes is how far before the end of a sequential reader's request the next request is made.
	leadBytes = 32 << 20
	// minWindow is how many blocks a reader may have read ahead, however many other readers there are.
	minWindow = 8
)

// readAhead requests what follows a reader's position: one range at first, and
// more as it proves to be replaying. It uses only room that nobody is waiting for.
func (c *Cache) readAhead(extents []Extent, at int64, now time.Time) {
	share := c.blocks.capacity / 2
	blocks := min(max(share/max(c.sequentialReaders(), 1), minWindow), share)
	if c.blocks.ahead >= share {
		c.blocks.expireAhead(now)
	}
	var sequential, window int64
	var replaying bool
	for p := range blockRefs(extents, at) {
		first := sequential == 0
		b := c.blocks.find(p.id)
		if b == nil && !first && len(c.queue) == 0 && c.blocks.ahead < share {
			if b = c.request(p, sequential, now); b != nil {
				c.blocks.setAhead(b, true)
			}
		}
		if b == nil || b.err != nil {
			break
		}
		if first {
			window, replaying = max(rangeBytes, 2*b.sequential), b.sequential >= rangeBytes/2
		}
		if b.ahead {
			b.until = now.Add(aheadLease)
		}
		at, sequential = at+p.bytes(), max(sequential, b.sequential)+p.id.Size
		if blocks, window = blocks-1, window-p.id.Size; window <= 0 || blocks == 0 {
			break
		}
	}
	if replaying && len(c.queue) == 0 {
		c.requestEarly(extents, at, sequential)
	}
}

// sequentialReaders estimates the number of readers that are reading far sequentially, from their requests.
func (c *Cache) sequentialReaders() (count int) {
	for d := range c.downloads {
		if d.streaming && d.next > d.start {
			count++
		}
	}
	return count
}

// requestEarly makes the request that a sequential reader will need next, before there is room for its blocks. The
// response waits in the socket, so the round trip costs neither time nor memory.
func (c *Cache) requestEarly(extents []Extent, at, sequential int64) {
	c.startDownloads()
	for end := at + min(leadBytes, 2*sequential); at < end && c.streamingCount() < maxStreaming; c.startDownloads() {
		p, ok := blockRefAt(extents, at)
		if !ok || c.blocks.find(p.id) != nil {
			return
		}
		d := c.downloadAt(p.id)
		if d == nil {
			d = c.newDownload(p, sequential)
		}
		at += d.end - d.next
	}
}

func blockRefAt(extents []Extent, at int64) (blockRef, bool) {
	for p := range blockRefs(extents, at) {
		return p, true
	}
	return blockRef{}, false
}
