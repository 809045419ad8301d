package protocol

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"
)

// A marker's key is a version and one of these types. Its value is a version and the coordinator's epoch.
const (
	abortMarker  = 0
	commitMarker = 1

	markerKeyBytes   = 4
	markerValueBytes = 6
)

// NewTransactionalBatch is NewBatch for records that the broker writes within a
// producer's transaction. The batch has no sequence number.
func NewTransactionalBatch(producerID int64, epoch int16, timestampMillis int64, records ...Record) Batch {
	return NewBatch(timestampMillis, records...).inTransaction(producerID, epoch, 0)
}

// NewMarker returns the control batch that ends a producer's transaction in one partition.
func NewMarker(producerID int64, epoch int16, commit bool, coordinatorEpoch int32, timestampMillis int64) Batch {
	record := Record{Key: []byte{0, 0, 0, abortMarker}, Value: kbin.AppendInt32([]byte{0, 0}, coordinatorEpoch)}
	if commit {
		record.Key[markerKeyBytes-1] = commitMarker
	}
	return NewBatch(timestampMillis, record).inTransaction(producerID, epoch, controlFlag)
}

func (b Batch) inTransaction(producerID int64, epoch int16, flags byte) Batch {
	b[flagsAt] |= transactionalFlag | flags
	b.setInt64(producerIDAt, producerID)
	binary.BigEndian.PutUint16(b[producerEpochAt:], uint16(epoch))
	b.finalize()
	return b
}

// Marker decodes a batch that ends a transaction. For any other, ok is false.
// That includes a control batch whose record compaction has removed.
func (b Batch) Marker() (commit bool, coordinatorEpoch int32, ok bool) {
	if !b.IsControl() {
		return false, 0, false
	}
	err := b.Records(func(r Record) bool {
		if len(r.Key) >= markerKeyBytes && len(r.Value) >= markerValueBytes {
			kind := binary.BigEndian.Uint16(r.Key[2:])
			commit, ok = kind == commitMarker, kind == commitMarker || kind == abortMarker
			coordinatorEpoch = int32(binary.BigEndian.Uint32(r.Value[2:]))
		}
		return false
	})
	return commit, coordinatorEpoch, ok && err == nil
}
