package forward

import (
	"context"

	"skerry/storage"
)

// A vRoute is a [[forward]] section that is running.
type vRoute interface {
	Name() string
	PositionsTopic() string
	// Takes reports whether the route forwards a local topic.
	Takes(topic string) bool
	// Connect returns a new client with no transactional id, so that it does not fence the route's own client.
	Connect(ctx context.Context, toProduce bool) (*upstream, error)
	Sources() []*vSource
	// Source returns a source with no Log if the partition has been deleted.
	Source(topic string, partition int32) *vSource
	// NoteProven tells the route that the upstream has every record that counts as forwarded.
	NoteProven()
}

// A vSource is a local partition that a route forwards.
type vSource struct {
	origin         recordSource
	upstreamTopic  string
	log            *storage.Log
	filter         *partitionFilter
	maxRecordBytes int
	vState
}

// A vState is the changing part of a source. The route owns it, and each method takes the route's lock.
type vState interface {
	// Forwarded returns the range of offsets that count as forwarded.
	Forwarded() (from, to int64)
	// Absent returns the offsets that the position lists as gaps, and those that the last verification missed.
	Absent() (gaps, missing spans)
	// LocalRetention returns the local topic's retention, and whether its upstream topic should be compacted.
	LocalRetention() (local retention, compactsUpstream bool)
	// UpstreamPartition returns the partition that the source goes to, in an upstream topic with so many.
	UpstreamPartition(book *positionBook, partitions int32) int32
	// NoteMissing replaces the result of the last verification. Lost is the part of missing that is in no gap.
	NoteMissing(missing, lost spans)
	// NoteArrived reports a record that was sent again.
	NoteArrived(offset int64)
	// NoteRetention reports the upstream topic's current settings.
	NoteRetention(keeps retention)
}
