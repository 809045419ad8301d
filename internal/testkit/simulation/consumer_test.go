package simulation

import (
	"errors"
	"slices"
	"strconv"
	"testing/synctest"

	"skerry/internal/coordinator/caller"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/coordinator/group"
	"skerry/internal/coordinator/txn/state"
	"skerry/protocol"
	"skerry/storage"
)

const consumerGroup = "readers"

// A cursor reads one partition as a Kafka consumer does, and checks all that it is given.
type cursor struct {
	actor
	*partition
	committedOnly bool
	next          int64
	seen          map[*record]bool
	latest        map[state.Producer]int // the number of each one's last record
	gapsExpected  bool
}

func (a actor) newCursor(p *partition, committedOnly bool) *cursor {
	return &cursor{
		actor: a, partition: p, committedOnly: committedOnly,
		seen: map[*record]bool{}, latest: map[state.Producer]int{}, gapsExpected: p.Topic == tableTopic,
	}
}

// fetch reads once, and reports whether it has got to the end.
func (c *cursor) fetch(b *box) (atEnd bool, err error) {
	l, maxBytes := b.logOf(c.partition), pick(c.random, 1, 3000, 50_000, 1<<20)
	read, shown := l.Read, c.ends.last()
	if c.committedOnly {
		read = l.ReadCommitted
	}
	var got storage.ReadResult
	var data []byte
	c.wait(func() {
		got, err = read(c.next, maxBytes, true)
		defer got.Records.Release()
		if data = make([]byte, got.Records.Len()); len(data) > 0 && got.Records.ReadAt(data, 0) != nil {
			err = kerr.NetworkException // the server would have to close the connection
		}
	})
	if errors.Is(err, kerr.OffsetOutOfRange) {
		c.promise(7, c.next < got.Start, "%v ends at %d, but has been read up to %d", c.partition, got.End, c.next)
		c.next = got.Start
		return c.fetch(b)
	}
	if !c.succeeded("a fetch", err) {
		return false, err
	}
	c.checkBounds(c.partition, got.Bounds, shown)
	if got.Records.IsRemote() {
		c.counts[remoteRead]++
	}
	limit := got.End
	if c.committedOnly {
		limit = got.Stable
	}
	c.take(data, got.Aborted)
	c.promise(10, len(data) == 0 || c.next <= limit, "a fetch of %v went on to %d, past its limit of %d",
		c.partition, c.next, limit)
	if len(data) == 0 && c.next < limit {
		return false, storage.ErrPending
	}
	return c.next >= limit, nil
}

func (c *cursor) take(data []byte, aborted []protocol.AbortedTransaction) {
	for len(data) > 0 {
		batch := protocol.Batch(data[:protocol.Batch(data).Size()])
		c.promise(13, batch.ChecksumOK(), "the batch at %d of %v fails its checksum", batch.BaseOffset(), c.partition)
		c.promise(6, batch.LastOffset() >= c.next && (c.gapsExpected || batch.BaseOffset() <= c.next),
			"a fetch of %v at %d got offsets %d to %d", c.partition, c.next, batch.BaseOffset(), batch.LastOffset())
		abort := slices.IndexFunc(aborted, func(a protocol.AbortedTransaction) bool {
			return a.ProducerID == batch.ProducerID() && a.FirstOffset <= batch.LastOffset()
		})
		if batch.IsControl() {
			c.occupy(c.partition, batch.BaseOffset(), nil)
			if commit, _, ok := batch.Marker(); ok && !commit && abort >= 0 {
				aborted = slices.Delete(aborted, abort, abort+1)
			}
		} else {
			err := batch.Records(func(r protocol.Record) bool {
				c.takeRecord(r, abort < 0)
				return true
			})
			c.promise(13, err == nil, "the batch at %d of %v: %v", batch.BaseOffset(), c.partition, err)
		}
		data, c.next = data[len(batch):], batch.LastOffset()+1
	}
}

func (c *cursor) takeRecord(got protocol.Record, visible bool) {
	r := c.identify(c.partition, got)
	c.place(r, got.Offset)
	c.promise(6, r.number >= c.latest[r.producer], "%v comes after its producer's record %d", r, c.latest[r.producer])
	c.seen[r], c.latest[r.producer] = true, r.number
	if c.committedOnly && r.transaction != nil {
		c.settle(r.transaction, visible)
	}
}

// drain reads to the end, however long the bucket takes.
func (c *cursor) drain(b *box) {
	c.eventually("a read to the end of "+c.String(), func() bool { return c.catchUp(b) })
}

// catchUp reports whether it got to the end, or else met an error or a download that takes time.
func (c *cursor) catchUp(b *box) bool {
	for waited := false; ; {
		atEnd, err := c.fetch(b)
		if atEnd || err != nil && waited {
			return atEnd
		}
		if waited = err != nil; waited {
			c.wait(synctest.Wait)
		}
	}
}

// A consumer follows every partition, and commits its place in the first.
type consumer struct {
	actor
	cursors []*cursor
	// places holds each offset that it has tried to commit, and commits counts them up to the last that is known to be
	// stored.
	places  []int64
	commits history
}

func newConsumer(w *world) *consumer {
	c := &consumer{actor: w.newActor()}
	c.rewind()
	return c
}

func (c *consumer) rewind() {
	c.cursors = nil
	for _, p := range c.partitions {
		c.cursors = append(c.cursors, c.newCursor(p, true), c.newCursor(p, false))
	}
}

func (c *consumer) act(b *box) {
	c.poll(b)
	if oneIn(c.random, 2) {
		c.commit(b)
	}
}

func (c *consumer) poll(b *box) {
	for _, cursor := range c.cursors {
		if oneIn(c.random, 2) {
			_, _ = cursor.fetch(b) // it has checked the error
		}
	}
}

func (c *consumer) commit(b *box) bool {
	place := c.cursors[1].next
	c.places = append(c.places, place)
	records := position(b, eventsTopic, place, strconv.Itoa(len(c.places)))
	var err error
	c.wait(func() {
		err = b.groups.Commit(c.ctx, caller.Member{Group: consumerGroup, Generation: -1},
			group.BrokerRetention, records)
	})
	if c.succeeded("an offset commit", err) {
		c.commits.raise(int64(len(c.places)))
		c.counts[offsetCommit]++
	}
	return err == nil
}

func (c *consumer) finish(b *box) {
	for _, cursor := range c.cursors {
		cursor.drain(b)
		c.promise(16, cursor.next >= cursor.ends.last(), "a consumer of %v is stuck at %d of %d",
			cursor.partition, cursor.next, cursor.ends.last())
	}
	c.eventually("an offset commit", func() bool { return c.commit(b) })
}
