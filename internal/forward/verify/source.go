package verify

import (
	"context"

	"skerry/internal/forward/filter"
	"skerry/internal/forward/origin"
	"skerry/internal/forward/position"
	"skerry/internal/forward/upstream"
	"skerry/storage"
)

// A Route is a [[forward]] section that is running.
type Route interface {
	Name() string
	PositionsTopic() string
	// Takes reports whether the route forwards a local topic.
	Takes(topic string) bool
	// Connect returns a new client with no transactional id, so that it does not fence the route's own client.
	Connect(ctx context.Context, toProduce bool) (*upstream.Client, error)
	Sources() []*Source
	// Source returns a source with no Log if the partition has been deleted.
	Source(topic string, partition int32) *Source
	// NoteProven tells the route that the upstream has every record that counts as forwarded.
	NoteProven()
}

// A Source is a local partition that a route forwards.
type Source struct {
	Origin         origin.Source
	UpstreamTopic  string
	Log            *storage.Log
	Filter         *filter.Partition
	MaxRecordBytes int
	State
}

// A State is the changing part of a source. The route owns it, and each method takes the route's lock.
type State interface {
	// Forwarded returns the range of offsets that count as forwarded.
	Forwarded() (from, to int64)
	// Absent returns the offsets that the position lists as gaps, and those that the last verification missed.
	Absent() (gaps, missing position.Ranges)
	// LocalRetention returns the local topic's retention, and whether its upstream topic should be compacted.
	LocalRetention() (local upstream.Retention, compactsUpstream bool)
	// UpstreamPartition returns the partition that the source goes to, in an upstream topic with so many.
	UpstreamPartition(table *position.Table, partitions int32) int32
	// NoteMissing replaces the result of the last verification. Lost is the part of missing that is in no gap.
	NoteMissing(missing, lost position.Ranges)
	// NoteArrived reports a record that was sent again.
	NoteArrived(offset int64)
	// NoteRetention reports the upstream topic's current settings.
	NoteRetention(retention upstream.Retention)
}
