package protocol

import "skerry/protocol/internal/wire"

// FetchResponse is a Fetch response without its records, which the caller
// sends from wherever they lie.
type FetchResponse struct {
	ThrottleMillis int32
	ErrorCode      int16
	SessionID      int32
	// Partitions go out in this order. Neighbours of one topic share its entry.
	Partitions []FetchedPartition
}

// FetchedPartition is one partition of a FetchResponse.
type FetchedPartition struct {
	// Topic is sent up to version 12, and TopicID after that.
	Topic     string
	TopicID   [16]byte
	Partition int32
	ErrorCode int16

	HighWatermark, LastStableOffset, LogStartOffset int64
	// Aborted is nil, and goes out as null, under read_uncommitted.
	Aborted []AbortedTransaction
	// Diverged tells a client, from version 12, that its log differs from the broker's after DivergingEpoch.
	Diverged       bool
	DivergingEpoch EpochEnd

	// RecordBytes is the size of the records that the caller will send.
	RecordBytes int
	// RecordsAt is set by AppendTo: the records belong before this index of its result.
	RecordsAt int
}

// AbortedTransaction tells a read_committed consumer which records to drop.
type AbortedTransaction struct {
	ProducerID, FirstOffset int64
}

// EpochEnd is the offset at which a leader epoch ended.
type EpochEnd struct {
	Epoch     int32
	EndOffset int64
}

// AppendTo appends the frame to dst with the records cut out, and sets each
// partition's RecordsAt. The frame's size counts the records.
func (r *FetchResponse) AppendTo(dst []byte, correlationID int32, version int16) []byte {
	out := startResponse(dst, correlationID, version >= firstFlexibleFetchVersion)
	out.Int32(r.ThrottleMillis)
	if version >= 7 {
		out.Int16(r.ErrorCode)
		out.Int32(r.SessionID)
	}

	topics := 0
	for rest := r.Partitions; len(rest) > 0; rest = rest[countSameTopic(rest, version):] {
		topics++
	}
	out.Length(topics)
	recordBytes := 0
	for rest := r.Partitions; len(rest) > 0; {
		count := countSameTopic(rest, version)
		writeTopic(&out, version, rest[0].Topic, rest[0].TopicID, count)
		for i := range count {
			rest[i].write(&out, version)
			recordBytes += rest[i].RecordBytes
		}
		out.NoTags()
		rest = rest[count:]
	}
	out.NoTags()
	setFrameSize(out.Bytes[len(dst):], recordBytes)
	return out.Bytes
}

// countSameTopic returns how many partitions at the start of the list belong to the same topic.
func countSameTopic(partitions []FetchedPartition, version int16) int {
	first := &partitions[0]
	for i := 1; i < len(partitions); i++ {
		p := &partitions[i]
		if version >= firstTopicIDVersion && p.TopicID != first.TopicID ||
			version < firstTopicIDVersion && p.Topic != first.Topic {
			return i
		}
	}
	return len(partitions)
}

func (p *FetchedPartition) write(out *wire.Writer, version int16) {
	out.Int32(p.Partition)
	out.Int16(p.ErrorCode)
	out.Int64(p.HighWatermark)
	out.Int64(p.LastStableOffset)
	if version >= 5 {
		out.Int64(p.LogStartOffset)
	}
	if p.Aborted == nil {
		out.Length(-1)
	} else {
		out.Length(len(p.Aborted))
	}
	for _, aborted := range p.Aborted {
		out.Int64(aborted.ProducerID)
		out.Int64(aborted.FirstOffset)
		out.NoTags()
	}
	if version >= 11 {
		out.Int32(-1) // no preferred read replica
	}
	out.Length(p.RecordBytes) // never null, which librdkafka cannot parse
	p.RecordsAt = len(out.Bytes)

	if p.Diverged && out.Flexible {
		const tagCount, divergingEpochTag, tagBytes = 1, 0, 13
		out.Bytes = append(out.Bytes, tagCount, divergingEpochTag, tagBytes)
		out.Int32(p.DivergingEpoch.Epoch)
		out.Int64(p.DivergingEpoch.EndOffset)
	}
	out.NoTags() // of the diverging epoch if there is one, else of the partition
}
