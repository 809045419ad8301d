package storage

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"skerry/internal/clock"
	"skerry/protocol"
	"skerry/storage/internal/keymap"
)

// maxCompactionKeys bounds a round's memory, at about 8 MiB. More keys take more rounds.
const maxCompactionKeys = 256 << 10

var (
	errMapFull = errors.New("the key map is full")
	errChanges = errors.New("compaction would change the segment")
)

// compaction is one round over the settled segments below a log's last stable
// offset, which it retains. Its methods do I/O.
type compaction struct {
	log      *Log
	config   LogConfig
	now      clock.Reading
	segments []*segment
	// lastBatches is the base offset of each producer's last batch, by its id.
	lastBatches  map[int64]int64
	transactions roundTransactions

	// latest knows every key from dirtyFrom up to end.
	latest         *keymap.Map
	dirtyFrom, end int64
	maxKeys        int64
	mapFull        bool
	filtered       []byte
}

func (c *compaction) run(ctx context.Context) error {
	limit := c.end
	if err := c.mapKeys(ctx); err != nil {
		return err
	}
	for rest := c.segments; len(rest) > 0 && rest[0].base < c.end; {
		// Neighbours are merged while they fit in one segment.
		n, size := 1, rest[0].durable
		for ; n < len(rest) && rest[n].base < c.end && size+rest[n].durable <= min(c.config.segmentBytes(), c.log.store.space.segmentBytes.Load()); n++ {
			size += rest[n].durable
		}
		next := limit
		if n < len(rest) {
			next = rest[n].base
		}
		if err := c.compact(ctx, rest[:n], next); err != nil {
			return err
		}
		rest = rest[n:]
	}
	s := c.log.store
	s.mu.Lock()
	defer s.mu.Unlock()
	// This needs no journal entry: losing it only repeats the work.
	c.log.cleanedTo, c.log.unfinished = max(c.log.cleanedTo, c.end), c.mapFull
	s.changes.noteLog(c.log)
	return nil
}

func (c *compaction) scan(ctx context.Context, seg *segment, from int64, visit func(protocol.Batch) error) error {
	return seg.scanFrom(atOffset(from), func(b protocol.Batch) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return visit(b)
	})
}

// mapKeys reads the part that no round has seen. If memory runs out, the round ends there.
func (c *compaction) mapKeys(ctx context.Context) error {
	c.latest = keymap.New(int(min(max(c.end-c.dirtyFrom, 1), c.maxKeys)))
	for _, seg := range c.segments {
		err := c.scan(ctx, seg, c.dirtyFrom, func(b protocol.Batch) error {
			if b.IsControl() {
				return nil
			}
			if aborted, err := c.isAborted(b); aborted || err != nil {
				return err
			}
			err := b.Keys(func(r protocol.Record) bool {
				if r.Key != nil && r.Offset >= c.dirtyFrom && !c.latest.Put(r.Key, r.Offset) {
					c.end, c.mapFull = r.Offset, true
				}
				return !c.mapFull
			})
			if c.mapFull {
				return errMapFull
			}
			return err
		})
		if c.mapFull {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// compact replaces a group of segments, which ends at the offset next, with one.
// No aborted record is left in it or before it, so it needs no index of aborts.
func (c *compaction) compact(ctx context.Context, group []*segment, next int64) error {
	if len(group) == 1 {
		surviving := maps.Clone(c.transactions.surviving)
		// Reading it twice is cheaper than wearing the flash for nothing.
		err := c.scan(ctx, group[0], 0, func(b protocol.Batch) error {
			v, err := c.judge(b)
			if err == nil && v.changes() {
				return errChanges
			}
			return err
		})
		if !errors.Is(err, errChanges) {
			return err
		}
		c.transactions.surviving = surviving
	}
	out, err := newRewrite(group[0], c.config.Internal)
	if err != nil {
		return err
	}
	for _, seg := range group {
		if err == nil {
			appended := seg.lastAppendUnlocked()
			err = c.scan(ctx, seg, 0, func(b protocol.Batch) error { return c.copy(out, b, appended) })
			out.index.Inherit(seg.index) // it is settled, so this needs no lock
		}
	}
	if err == nil {
		err = out.finish()
	}
	if err != nil {
		return errors.Join(err, out.discard())
	}
	return c.swap(out, group, next)
}

// verdict is what a round does to one batch.
type verdict struct {
	role          role
	kept, dropped int
	tombstones    bool // or spent markers, among those kept
	stamp         bool // they start their time now
	keepEmpty     bool
}

func (v verdict) changes() bool { return v.dropped > 0 || v.stamp || v.kept == 0 && !v.keepEmpty }

func (c *compaction) judge(b protocol.Batch) (v verdict, err error) {
	if v.role, err = c.roleOf(b); err != nil {
		return v, err
	}
	err = b.Keys(func(r protocol.Record) bool {
		if c.keeps(b, v.role, r) {
			v.kept++
			v.tombstones = v.tombstones || r.Value == nil || v.role == roleSpentMarker
		} else {
			v.dropped++
		}
		return true
	})
	_, stamped := b.DeleteHorizon()
	v.stamp = v.tombstones && !stamped && b.LastOffset() < c.end
	// An empty batch still carries a producer's sequence, or leads consumers to the end of the round.
	last, active := c.lastBatches[b.ProducerID()]
	v.keepEmpty = active && last == b.BaseOffset() || b.LastOffset()+1 >= c.end
	if v.kept > 0 || v.keepEmpty {
		c.transactions.survives(b)
	}
	return v, err
}

func (c *compaction) keeps(b protocol.Batch, role role, r protocol.Record) bool {
	switch horizon, stamped := b.DeleteHorizon(); {
	case role == roleAborted:
		return false
	case role == roleMarker || r.Offset >= c.end:
		return true
	case role == roleSpentMarker:
		// The horizon is for slow consumers. The broker reads its own logs as one snapshot.
		return !c.config.Internal && (!stamped || !c.now.Reached(horizon, c.config.DeleteRetentionMillis))
	case r.Key == nil || c.latest.Latest(r.Key) > r.Offset:
		return false
	default:
		return r.Value != nil || !stamped || !c.now.Reached(horizon, c.config.DeleteRetentionMillis)
	}
}

func (c *compaction) copy(out *rewrite, b protocol.Batch, appendTime int64) error {
	v, err := c.judge(b)
	if err != nil || v.kept == 0 && !v.keepEmpty {
		return err
	}
	if original := b; v.changes() {
		keep := func(r protocol.Record) bool { return c.keeps(original, v.role, r) }
		if v.stamp {
			b, err = b.FilterWithDeleteHorizon(c.filtered[:0], c.now.Now+min(c.config.DeleteRetentionMillis, math.MaxInt64-c.now.Now), keep)
		} else {
			b, err = b.Filter(c.filtered[:0], keep)
		}
		if c.filtered = b; err != nil {
			return err
		}
	}
	if horizon, ok := b.DeleteHorizon(); ok && v.tombstones && (out.deleteHorizon == 0 || horizon < out.deleteHorizon) {
		out.deleteHorizon = horizon
	}
	return out.add(b, appendTime)
}

// swap puts the new segment in place, unless the log has meanwhile dropped any of the old.
func (c *compaction) swap(out *rewrite, group []*segment, next int64) error {
	s := c.log.store
	state := out.appendState(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.admit(nil, smallEntryBytes+int64(len(state)))
	if err == nil && slices.ContainsFunc(group, func(seg *segment) bool { return seg.buried }) {
		err = errDeleted
	}
	if err != nil {
		return errors.Join(err, s.unlocked(out.discard))
	}
	s.record(c.log, entry{kind: entrySwap, number: next, data: state})
	s.commitWithin(0)
	return nil
}
