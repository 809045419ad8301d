package protocol

import (
	"encoding/binary"
	"hash/crc32"
	"strconv"

	"skerry/protocol/internal/codec"
)

// These are the positions of the fields in a batch's header. The checksum covers everything from the attributes on, and
// the length covers everything from the leader epoch on.
const (
	baseOffsetAt      = 0  // int64
	lengthAt          = 8  // int32
	leaderEpochAt     = 12 // int32
	magicAt           = 16 // int8
	checksumAt        = 17 // uint32, CRC-32C
	attributesAt      = 21 // int16
	lastOffsetDeltaAt = 23 // int32
	baseTimestampAt   = 27 // int64
	maxTimestampAt    = 35 // int64
	producerIDAt      = 43 // int64
	producerEpochAt   = 51 // int16
	baseSequenceAt    = 53 // int32
	countAt           = 57 // int32

	// BatchHeaderSize is the number of bytes before a batch's records.
	BatchHeaderSize = 61
)

// The bits of the attributes, which all lie in its low byte.
const (
	flagsAt = attributesAt + 1

	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

const (
	batchMagic  = 2
	noTimestamp = -1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Codec is a batch's compression.
type Codec int8

// The codecs, by their numbers on the wire.
const (
	Uncompressed = Codec(codec.None)
	Gzip         = Codec(codec.Gzip)
	Snappy       = Codec(codec.Snappy)
	LZ4          = Codec(codec.LZ4)
	Zstd         = Codec(codec.Zstd)
)

// String returns the codec's name as a topic's compression.type spells it.
func (c Codec) String() string {
	if c < Uncompressed || c > Zstd {
		return "codec " + strconv.Itoa(int(c))
	}
	return [...]string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}[c]
}

// Batch is a record batch in Kafka's format 2, as it lies on the wire and on
// disk. The methods that return a header field need only the header's bytes.
type Batch []byte

// BaseOffset returns the first offset that the batch covers.
func (b Batch) BaseOffset() int64 { return b.int64At(baseOffsetAt) }

// LastOffset returns the last offset that the batch covers, even if compaction has removed that record.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.LastOffsetDelta()) }

// LastOffsetDelta returns LastOffset minus BaseOffset.
func (b Batch) LastOffsetDelta() int32 { return b.int32At(lastOffsetDeltaAt) }

// Size returns the size of the whole batch as its header states it. It needs only the first 12 bytes.
func (b Batch) Size() int { return leaderEpochAt + int(b.int32At(lengthAt)) }

// LeaderEpoch returns the epoch in which the batch was appended.
func (b Batch) LeaderEpoch() int32 { return b.int32At(leaderEpochAt) }

// MaxTimestamp returns the latest timestamp in the batch, in milliseconds.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// ProducerID returns the id of an idempotent producer, or -1.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch returns the epoch of an idempotent producer, or -1.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }

// BaseSequence returns the producer's sequence number for BaseOffset, or -1.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// Count returns the number of records.
func (b Batch) Count() int32 { return b.int32At(countAt) }

// Codec returns the compression of the records.
func (b Batch) Codec() Codec { return Codec(b[flagsAt] & codecMask) }

// isLogAppendTime reports whether MaxTimestamp is the broker's, and stands for every record.
func (b Batch) isLogAppendTime() bool { return b[flagsAt]&logAppendTimeFlag != 0 }

// IsTransactional reports whether the batch belongs to a transaction.
func (b Batch) IsTransactional() bool { return b[flagsAt]&transactionalFlag != 0 }

// IsControl reports whether the batch holds a transaction marker.
func (b Batch) IsControl() bool { return b[flagsAt]&controlFlag != 0 }

// DeleteHorizon returns the time from which compaction may drop the batch's
// tombstones and markers, if one has been set.
func (b Batch) DeleteHorizon() (millis int64, ok bool) {
	if b[flagsAt]&deleteHorizonFlag == 0 {
		return 0, false
	}
	return b.int64At(baseTimestampAt), true
}

// ChecksumOK reports whether b begins with a whole batch of format 2 whose
// checksum matches. It is safe on any bytes.
func (b Batch) ChecksumOK() bool {
	return b.isWhole() && b[magicAt] == batchMagic && uint32(b.int32At(checksumAt)) == b[:b.Size()].checksum()
}

// HasPlausibleHeader reports whether b begins with a header of format 2 that states
// a possible size. It is safe on any bytes.
func (b Batch) HasPlausibleHeader() bool {
	return len(b) >= BatchHeaderSize && b[magicAt] == batchMagic && b.Size() >= BatchHeaderSize &&
		b.LastOffsetDelta() >= 0 && b.Count() >= 0 && b.Count()-1 <= b.LastOffsetDelta()
}

// Stamp gives the batch its place in a log. The checksum covers neither field.
func (b Batch) Stamp(baseOffset int64, leaderEpoch int32) {
	b.setInt64(baseOffsetAt, baseOffset)
	b.setInt32(leaderEpochAt, leaderEpoch)
}

func (b Batch) isWhole() bool {
	return len(b) >= BatchHeaderSize && b.Size() >= BatchHeaderSize && b.Size() <= len(b)
}

// finalize sets the length and the checksum to match the bytes.
func (b Batch) finalize() {
	b.setInt32(lengthAt, int32(len(b)-leaderEpochAt))
	b.setInt32(checksumAt, int32(b.checksum()))
}

func (b Batch) checksum() uint32 { return crc32.Checksum(b[attributesAt:], castagnoli) }

func (b Batch) int32At(at int) int32     { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64     { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) setInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) setInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }
