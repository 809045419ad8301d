package protocol

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol/internal/wire"
)

// The versions of Fetch that FetchRequest and FetchResponse handle.
const (
	MinFetchVersion = 4
	MaxFetchVersion = 18

	firstFlexibleFetchVersion = 12
)

// FetchRequest is a consumer's Fetch request. It leaves out the fields that
// only replicas use, and the rack. Parse reuses its slices.
type FetchRequest struct {
	Version                           int16
	MaxWaitMillis, MinBytes, MaxBytes int32
	// IsolationLevel is 0 for read_uncommitted and 1 for read_committed.
	IsolationLevel int8
	// SessionID and SessionEpoch are 0 and -1, which mean no session, below version 7.
	SessionID, SessionEpoch int32
	Topics                  []FetchTopic
	// Forgotten lists what to drop from the session. Its partitions have only their number.
	Forgotten []FetchTopic

	partitions []FetchPartition // backs the partitions of every topic
}

// FetchTopic is a topic in a FetchRequest. Up to version 12 it has only a
// name, which points into the request's body, and after that only an id.
type FetchTopic struct {
	Name       []byte
	ID         [16]byte
	Partitions []FetchPartition
}

// FetchPartition is a partition in a FetchRequest. An epoch that the version lacks is -1.
type FetchPartition struct {
	Partition                            int32
	MaxBytes                             int32
	CurrentLeaderEpoch, LastFetchedEpoch int32
	Offset                               int64
}

// Parse replaces r with the request in body.
func (r *FetchRequest) Parse(version int16, body []byte) error {
	*r = FetchRequest{
		Version: version, SessionEpoch: -1, Topics: r.Topics[:0], Forgotten: r.Forgotten[:0],
		partitions: r.partitions[:0],
	}
	in := wire.MessageReader{Flexible: version >= firstFlexibleFetchVersion}
	in.Reset(body)
	if version < MinFetchVersion || version > MaxFetchVersion {
		in.Fail(errVersion)
	}
	if version <= 14 {
		in.Int32() // replica id
	}
	r.MaxWaitMillis, r.MinBytes, r.MaxBytes = in.Int32(), in.Int32(), in.Int32()
	r.IsolationLevel = int8(in.Byte())
	if version >= 7 {
		r.SessionID, r.SessionEpoch = in.Int32(), in.Int32()
	}
	var limits requestLimits
	r.Topics = r.appendTopics(r.Topics, &in, &limits, false)
	if version >= 7 {
		r.Forgotten = r.appendTopics(r.Forgotten, &in, &limits, true)
	}
	if version >= 11 {
		in.Text() // rack
	}
	in.SkipTags()
	return badRequest(RequestHeader{Key: kmsg.Fetch.Int16(), Version: version}, in.Err())
}

func (r *FetchRequest) appendTopics(
	topics []FetchTopic, in *wire.MessageReader, limits *requestLimits, forgotten bool,
) []FetchTopic {
	for n := limits.topicCount(in); n > 0 && in.Err() == nil; n-- {
		name, id, count := limits.topic(in, r.Version, nil)
		first := len(r.partitions)
		for ; count > 0 && in.Err() == nil; count-- {
			partition := FetchPartition{Partition: in.Int32(), CurrentLeaderEpoch: -1, LastFetchedEpoch: -1}
			if !forgotten {
				partition.readPosition(in, r.Version)
			}
			r.partitions = append(r.partitions, partition)
		}
		in.SkipTags()
		topics = append(topics,
			FetchTopic{Name: name, ID: id, Partitions: r.partitions[first:len(r.partitions):len(r.partitions)]})
	}
	return topics
}

func (p *FetchPartition) readPosition(in *wire.MessageReader, version int16) {
	if version >= 9 {
		p.CurrentLeaderEpoch = in.Int32()
	}
	p.Offset = in.Int64()
	if version >= 12 {
		p.LastFetchedEpoch = in.Int32()
	}
	if version >= 5 {
		in.Int64() // a replica's log start offset
	}
	p.MaxBytes = in.Int32()
	in.SkipTags()
}
