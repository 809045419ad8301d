package cleaner

import (
	"cmp"
	"skerry/protocol"
	"skerry/storage/internal/transactions"
	"slices"
)

// abortWindow is how many offsets' aborted transactions a round holds at a time.
const abortWindow = 16 << 10

// role is what a batch is to compaction. A round covers only ended transactions.
type role int8

const (
	roleData    role = iota // The batch is committed, or in no transaction.
	roleAborted             // The batch's records neither count nor stay.
	roleMarker              // The marker stays.
	// roleSpentMarker has outlived its transaction's batches, and goes as a tombstone does.
	roleSpentMarker
)

// roundTransactions is what a round knows of transactions as it goes through the log.
type roundTransactions struct {
	// surviving has the producers with a batch that stays, since their last marker.
	surviving map[int64]bool
	// aborts overlap the offsets from..to, and are in order of producer and marker.
	aborts   []transactions.Abort
	from, to int64
}

// roleOf must be given every batch of the log in order, each followed by survives if it does.
func (r *round) roleOf(b protocol.Batch) (role, error) {
	if !b.IsControl() {
		if aborted, err := r.isAborted(b); aborted || err != nil {
			return roleAborted, err
		}
		return roleData, nil
	}
	needed := r.transactions.surviving[b.ProducerID()] || b.BaseOffset() >= r.purgeBelow
	delete(r.transactions.surviving, b.ProducerID())
	// The round's last batch stays in any case, and clients cope best with a whole marker.
	if _, stamped := b.DeleteHorizon(); needed || !stamped && b.LastOffset()+1 >= r.end {
		return roleMarker, nil
	}
	return roleSpentMarker, nil
}

func (t *roundTransactions) survives(b protocol.Batch) {
	if b.IsTransactional() && !b.IsControl() {
		t.surviving[b.ProducerID()] = true
	}
}

// isAborted reports whether a batch of records belongs to an aborted transaction.
func (r *round) isAborted(b protocol.Batch) (bool, error) {
	if !b.IsTransactional() {
		return false, nil
	}
	t, offset := &r.transactions, b.BaseOffset()
	if offset < t.from || offset >= t.to {
		aborts, err := r.cleaner.reader.AbortsIn(&r.log.Log, offset, offset+abortWindow, nil)
		if err != nil {
			return false, err
		}
		slices.SortFunc(aborts, byProducerAndMarker)
		t.aborts, t.from, t.to = aborts, offset, offset+abortWindow
	}
	i, _ := slices.BinarySearchFunc(t.aborts, transactions.Abort{Producer: b.ProducerID(), Marker: offset},
		byProducerAndMarker)
	return i < len(t.aborts) && t.aborts[i].Producer == b.ProducerID() && t.aborts[i].First <= offset, nil
}

func byProducerAndMarker(a, b transactions.Abort) int {
	return cmp.Or(cmp.Compare(a.Producer, b.Producer), cmp.Compare(a.Marker, b.Marker))
}
