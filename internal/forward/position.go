package forward

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	positionVersion = 2
	// keyParts is how many parts a source's key has. In a position's key, the run follows.
	keyParts = 4
)

// A position is where a source's next record is read, and where it goes.
type position struct {
	Version   int   `json:"version"`
	Epoch     int32 `json:"epoch,omitempty"` // in version 1, the leader epoch of the record before Offset
	Offset    int64 `json:"offset"`
	Partition int32 `json:"upstream_partition"`
	coverage

	run     string `json:"-"` // which wrote the record before Offset. It is empty in version 1
	written int64  `json:"-"` // its offset in the positions topic
}

// A coverage says which of the records before a position the upstream may lack.
type coverage struct {
	// Topic and Filter are checksums of the upstream topic's id and of the filter, or 0 for none.
	Topic  uint32 `json:"topic,omitempty"`
	Filter uint32 `json:"filter,omitempty"`
	// Since is the offset from which that filter has applied.
	Since int64 `json:"since,omitempty"`
	// UpstreamEnd is the upstream's offset after the last record that was sent, or 0 if that is not known.
	UpstreamEnd int64 `json:"upstream_end,omitempty"`
	// UpstreamEpoch is a leader epoch in which the upstream partition had all records before UpstreamEnd, or -1.
	UpstreamEpoch int32 `json:"upstream_epoch,omitempty"`
	// Gaps were set aside, deleted before their turn, or sent to an upstream topic that is gone.
	Gaps spans `json:"gaps,omitempty"`
}

func (c *coverage) setFilter(filter uint32, offset int64) {
	if c.Filter != filter && c.Filter != 0 { // what was sent with no filter includes all that passes one
		c.Since = offset
	}
	c.Filter, c.Since = filter, min(c.Since, offset)
}

func (r *route) filterID() uint32 {
	return crc32.ChecksumIEEE([]byte(r.FilterText()))
}

func (src *source) key() string {
	return sourceKey(src.topic.name, src.partition, src.topic.id, src.topic.upstream)
}

// sourceKey names a source in the positions topic. It has the topic's id, so that a recreated topic starts afresh.
func sourceKey(topic string, partition int32, topicID [16]byte, upstreamTopic string) string {
	return fmt.Sprintf("%s/%d/%s/%s", topic, partition, idText(topicID), upstreamTopic)
}

func positionKey(source, run string) []byte {
	if run == "" {
		return []byte(source)
	}
	return []byte(source + "/" + run)
}

func splitPositionKey(key []byte) (source, run string) {
	if parts := strings.SplitN(string(key), "/", keyParts+1); len(parts) > keyParts {
		return strings.Join(parts[:keyParts], "/"), parts[keyParts]
	}
	return string(key), ""
}

func (at position) record(topic, source string) *kgo.Record {
	at.Version, at.Epoch = positionVersion, 0
	value, _ := json.Marshal(at) // it holds only numbers
	return &kgo.Record{Topic: topic, Key: positionKey(source, at.run), Value: value}
}

func decodePosition(value []byte, run string) (at position, ok bool) {
	version := positionVersion
	if run == "" {
		version = 1
	}
	ok = json.Unmarshal(value, &at) == nil && at.Version == version && at.Offset >= 0 && at.Partition >= 0
	at.run = run
	return at, ok
}

// furthest returns the position that vouches for most of the runs' records, cut back to where its run ended here.
func furthest(positions []position, runs []run) (best position, found bool) {
	for _, r := range runs {
		for _, at := range positions {
			if at.Offset = min(at.Offset, r.End); at.run == r.ID && at.Offset >= best.Offset {
				best, found = at, true
			}
		}
	}
	return best, found
}
