package storage

import (
	"cmp"
	"math"

	"skerry/protocol"
)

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
	err = cmp.Or(c.lookUpFailure, err)
	_, stamped := b.DeleteHorizon()
	v.stamp = v.tombstones && !stamped && b.LastOffset() < min(c.end, c.purgeBelow)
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
	case r.Key == nil || c.superseded(r):
		return false
	default:
		return r.Value != nil || !stamped || r.Offset >= c.purgeBelow || !c.now.Reached(horizon, c.config.DeleteRetentionMillis)
	}
}

// superseded keeps a failure for judge and copy to report.
func (c *compaction) superseded(r protocol.Record) bool {
	superseded, err := c.latest.Superseded(r.Key, r.Offset)
	c.lookUpFailure = cmp.Or(c.lookUpFailure, err)
	return superseded
}

func (c *compaction) copy(out *rewrite, b protocol.Batch, v verdict, appendTime int64) (err error) {
	if v.kept == 0 && !v.keepEmpty {
		return nil
	}
	if original := b; v.changes() {
		keep := func(r protocol.Record) bool { return c.keeps(original, v.role, r) }
		if v.stamp {
			b, err = b.FilterWithDeleteHorizon(c.filtered[:0], c.now.Now+min(c.config.DeleteRetentionMillis, math.MaxInt64-c.now.Now), keep)
		} else {
			b, err = b.Filter(c.filtered[:0], keep)
		}
		if err = cmp.Or(c.lookUpFailure, err); err != nil {
			return err
		}
		c.filtered = b
	}
	if horizon, ok := b.DeleteHorizon(); ok && v.tombstones && (out.deleteHorizon == 0 || horizon < out.deleteHorizon) {
		out.deleteHorizon = horizon
	}
	return out.add(b, appendTime)
}
