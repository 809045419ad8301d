package cache

import (
	"context"
	"io"
	"time"
)

const (
	// A request asks for rangeBytes, and for up to streamBytes once its reader has come a long way.
	// It is read only as blocks have room, so its length costs no memory, and saves round trips.
	rangeBytes  = 4 << 20
	streamBytes = 64 << 20
	// streamsMax bounds the requests that reach past their blocks. What such a one has in flight is wasted if its reader leaves.
	streamsMax   = 16
	transfersMax = 32
	// pauseMax is how long a request stays open with no block to fill.
	pauseMax = time.Minute
	// pauseCrowded is the same while another reader needs its place among the streams.
	pauseCrowded = 2 * time.Second
)

// A download is one ranged request, and the blocks that it has yet to fill.
type download struct {
	key        string
	start, end int64 // end is final once it has started
	next       int64 // where the next block that joins must begin
	pending    []*block
	streak     int64 // of its latest block
	more       signal
	cancel     context.CancelFunc // nil until it has started
	stream     bool
	filled     time.Time // when it started, or last filled a block
}

// request holds a new block and gives it to a download. It returns nil if there is no room.
func (c *Cache) request(p piece, streak int64, now time.Time) *block {
	b := c.blocks.add(p.id, now)
	if b == nil {
		return nil
	}
	d := c.downloadAt(p.id)
	if d == nil {
		d = c.newDownload(p, streak)
	}
	b.source, b.streak = d, max(streak, d.streak)
	d.pending, d.next, d.streak = append(d.pending, b), p.id.Offset+p.id.Size, b.streak
	d.more.Wake()
	return b
}

func (c *Cache) newDownload(p piece, streak int64) *download {
	start, length := p.id.Offset, min(max(rangeBytes, 4*streak/blockBytes*blockBytes), streamBytes)
	d := &download{key: p.id.Key, start: start, next: start, end: min(start+length, p.extentEnd), streak: streak, more: make(signal, 1)}
	c.downloads[d] = struct{}{}
	return d
}

func (c *Cache) streams() (count int) {
	for d := range c.downloads {
		if d.stream {
			count++
		}
	}
	return count
}

// streamAvailable ends a stream whose reader seems to have left, if all places are taken.
func (c *Cache) streamAvailable() bool {
	if c.streams() < streamsMax {
		return true
	}
	for d := range c.downloads {
		if d.stream && len(d.pending) == 0 && time.Since(d.filled) > pauseCrowded {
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

// startDownloads follows planning, when it is known how many blocks each new download has.
func (c *Cache) startDownloads() {
	for d := range c.downloads {
		if d.cancel != nil {
			continue
		}
		if len(c.queue) > 0 || d.end > d.next && !c.streamAvailable() {
			d.end = d.next
		}
		d.stream, d.filled = d.end > d.next, time.Now()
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
		if c.locked(func() {
			if len(d.pending) > 0 {
				b = d.pending[0]
			}
		}); b != nil {
			return b
		}
		select {
		case <-d.more:
		case <-ctx.Done():
		case <-time.After(pauseMax):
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
			sibling.until = time.Now().Add(demandLease)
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
		if b.source, b.need, b.err, b.until = nil, nil, err, time.Now().Add(failureLease); err == nil || b.ahead {
			c.blocks.remove(b)
			c.blocks.free <- b.slot
		}
	}
	d.pending = nil
}
