package cache

import (
	"context"
	"io"
	"time"
)

const (
	// A request asks for rangeBytes, or for up to streamingBytes once its reader has read far sequentially. The
	// response is read only as blocks become free, so a long request costs no memory and saves round trips.
	rangeBytes     = 4 << 20
	streamingBytes = 64 << 20
	// maxStreaming bounds the streaming requests, which ask for more than their blocks hold. Their bytes in flight are
	// wasted if the reader leaves.
	maxStreaming = 16
	maxTransfers = 32
	// maxPause is how long a request stays open with no block to fill.
	maxPause = time.Minute
	// contendedPause replaces maxPause while another reader is waiting to start a streaming request.
	contendedPause = 2 * time.Second
)

// A download is one ranged request, and the blocks that it has yet to fill.
type download struct {
	key        string
	start, end int64 // end is final once the request has started.
	next       int64 // next is where the next block that joins must begin.
	pending    []*block
	sequential int64 // sequential is that of the latest block.
	more       signal
	cancel     context.CancelFunc // cancel is nil until the request has started.
	streaming  bool
	filled     time.Time // filled is when the request started, or last filled a block.
}

// request holds a new block and gives it to a download. It returns nil if there is no room.
func (c *Cache) request(p blockRef, sequential int64, now time.Time) *block {
	b := c.blocks.add(p.id, now)
	if b == nil {
		return nil
	}
	d := c.downloadAt(p.id)
	if d == nil {
		d = c.newDownload(p, sequential)
	}
	b.source, b.sequential = d, max(sequential, d.sequential)
	d.pending, d.next, d.sequential = append(d.pending, b), p.id.Offset+p.id.Size, b.sequential
	d.more.Wake()
	return b
}

func (c *Cache) newDownload(p blockRef, sequential int64) *download {
	start, length := p.id.Offset, min(max(rangeBytes, 4*sequential/blockBytes*blockBytes), streamingBytes)
	d := &download{
		key: p.id.Key, start: start, next: start, end: min(start+length, p.extentEnd), sequential: sequential,
		more: make(signal, 1),
	}
	c.downloads[d] = struct{}{}
	return d
}

func (c *Cache) streamingCount() (count int) {
	for d := range c.downloads {
		if d.streaming {
			count++
		}
	}
	return count
}

// mayStream reports whether another streaming request may start. At the limit, it ends one whose reader seems to have
// left.
func (c *Cache) mayStream() bool {
	if c.streamingCount() < maxStreaming {
		return true
	}
	for d := range c.downloads {
		if d.streaming && len(d.pending) == 0 && time.Since(d.filled) > contendedPause {
			c.abandon(d, nil)
			return true
		}
	}
	return false
}

// downloadAt returns the download whose next bytes are a block's, or nil.
func (c *Cache) downloadAt(id Extent) *download {
	for d := range c.downloads {
		if d.next == id.Offset && d.key == id.Key && id.Offset+id.Size <= d.end {
			return d
		}
	}
	return nil
}

// startDownloads starts the new downloads. It is called after planning, when each one's number of blocks is known.
func (c *Cache) startDownloads() {
	for d := range c.downloads {
		if d.cancel != nil {
			continue
		}
		if len(c.queue) > 0 || d.end > d.next && !c.mayStream() {
			d.end = d.next
		}
		d.streaming, d.filled = d.end > d.next, time.Now()
		var ctx context.Context
		ctx, d.cancel = context.WithCancel(c.ctx)
		c.running.Go(func() {
			err := c.transfer(ctx, d)
			c.locked(func() { c.abandon(d, err); c.serveQueue() })
		})
	}
}

// transfer fills a download's blocks as they come.
func (c *Cache) transfer(ctx context.Context, d *download) error {
	select {
	case c.transfers <- struct{}{}:
		defer func() { <-c.transfers }()
	case <-ctx.Done():
		return ctx.Err()
	}
	body, err := c.bucket.GetRange(ctx, d.key, d.start, d.end-d.start)
	if err != nil {
		return err
	}
	defer body.Close()
	for at := d.start; at < d.end; {
		b := c.nextBlock(ctx, d)
		if b == nil {
			return nil
		}
		if _, err := io.ReadFull(body, b.slot[:b.id.Size]); err != nil {
			return err
		}
		at += b.id.Size
		c.locked(func() { c.deliver(d, b) })
	}
	return nil
}

// nextBlock waits for a block to fill. It returns nil if the download is no longer wanted.
func (c *Cache) nextBlock(ctx context.Context, d *download) (b *block) {
	for ctx.Err() == nil {
		c.locked(func() {
			if len(d.pending) > 0 {
				b = d.pending[0]
			}
		})
		if b != nil {
			return b
		}
		select {
		case <-d.more:
		case <-ctx.Done():
		case <-time.After(maxPause):
			return nil
		}
	}
	return nil
}

func (c *Cache) deliver(d *download, b *block) {
	d.pending, d.filled, b.source = d.pending[1:], time.Now(), nil
	b.until = time.Now().Add(aheadLease)
	for _, sibling := range b.need {
		if sibling.need != nil && sibling.err == nil {
			sibling.until = time.Now().Add(readLease)
		}
	}
	c.wake(&b.waiting)
}

// abandon ends a download. Its unfilled blocks fail with err, or are forgotten if that is nil.
func (c *Cache) abandon(d *download, err error) {
	d.cancel()
	delete(c.downloads, d)
	for _, b := range d.pending {
		c.wake(&b.waiting)
		b.source, b.need, b.err, b.until = nil, nil, err, time.Now().Add(failureLease)
		if err == nil || b.ahead {
			c.blocks.remove(b)
			c.blocks.free <- b.slot
		}
	}
	d.pending = nil
}
