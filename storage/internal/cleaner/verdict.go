package cleaner

import (
	"cmp"
	"math"
	"skerry/protocol"
	"skerry/storage/internal/segment"
)

// verdict is what a round does to one batch.
type verdict struct {
	role          role
	kept, dropped int
	tombstones    bool // The kept records include tombstones or spent markers.
	stamp         bool // Those get their delete horizon now.
	keepEmpty     bool
}

func (v verdict) changes() bool { return v.dropped > 0 || v.stamp || v.kept == 0 && !v.keepEmpty }

func (r *round) judge(b protocol.Batch) (v verdict, err error) {
	if v.role, err = r.roleOf(b); err != nil {
		return v, err
	}
	err = b.Keys(func(record protocol.Record) bool {
		if r.keeps(b, v.role, record) {
			v.kept++
			v.tombstones = v.tombstones || record.Value == nil || v.role == roleSpentMarker
		} else {
			v.dropped++
		}
		return true
	})
	err = cmp.Or(r.lookUpFailure, err)
	_, stamped := b.DeleteHorizon()
	v.stamp = v.tombstones && !stamped && b.LastOffset() < min(r.end, r.purgeBelow)
	// An empty batch still carries a producer's sequence, or leads consumers to the end of the round.
	last, active := r.lastBatches[b.ProducerID()]
	v.keepEmpty = active && last == b.BaseOffset() || b.LastOffset()+1 >= r.end
	if v.kept > 0 || v.keepEmpty {
		r.transactions.survives(b)
	}
	return v, err
}

func (r *round) keeps(b protocol.Batch, role role, record protocol.Record) bool {
	horizon, stamped := b.DeleteHorizon()
	switch {
	case role == roleAborted:
		return false
	case role == roleMarker || record.Offset >= r.end:
		return true
	case role == roleSpentMarker:
		// The horizon is for slow consumers. The broker reads its own logs as one snapshot.
		return !r.config.Internal && (!stamped || !r.now.Reached(horizon, r.config.DeleteRetentionMillis))
	case record.Key == nil || r.superseded(record):
		return false
	default:
		return record.Value != nil || !stamped || record.Offset >= r.purgeBelow ||
			!r.now.Reached(horizon, r.config.DeleteRetentionMillis)
	}
}

// superseded keeps a failure for judge and copy to report.
func (r *round) superseded(record protocol.Record) bool {
	superseded, err := r.latest.Superseded(record.Key, record.Offset)
	r.lookUpFailure = cmp.Or(r.lookUpFailure, err)
	return superseded
}

func (r *round) copy(out *segment.Draft, b protocol.Batch, v verdict, appendTime int64) (err error) {
	if v.kept == 0 && !v.keepEmpty {
		return nil
	}
	original := b
	if v.changes() {
		keep := func(record protocol.Record) bool { return r.keeps(original, v.role, record) }
		if v.stamp {
			b, err = b.FilterWithDeleteHorizon(r.filtered[:0],
				r.now.Now+min(r.config.DeleteRetentionMillis, math.MaxInt64-r.now.Now), keep)
		} else {
			b, err = b.Filter(r.filtered[:0], keep)
		}
		if err = cmp.Or(r.lookUpFailure, err); err != nil {
			return err
		}
		r.filtered = b
	}
	if horizon, ok := b.DeleteHorizon(); ok && v.tombstones && (out.DeleteHorizon == 0 || horizon < out.DeleteHorizon) {
		out.DeleteHorizon = horizon
	}
	return out.Add(b, appendTime)
}
