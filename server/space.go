package server

import (
	"slices"

	"skerry/internal/catalog"
	"skerry/internal/health"
	"skerry/storage"
)

// watchSpace puts the disk's room and the clock in the report, and has dropped records logged under their topic's name.
func (b *Broker) watchSpace(topics *catalog.Catalog) {
	b.topics.Store(topics)
	b.onReport(func(r *health.Report) {
		s := b.store.SpaceStatus()
		r.Disk.Room = &health.Room{
			UsedBytes: s.UsedBytes, BudgetBytes: s.Budget, ReserveBytes: s.ReserveBytes, ReserveSizeBytes: s.ReserveSize,
			Full: s.Full, Starved: s.Starved, Refusals: s.Refusals, EvictedBytes: s.EvictedBytes,
			DroppedRanges: s.DroppedRanges, DroppedRecords: s.DroppedRecords, DroppedBytes: s.DroppedBytes,
		}
		c := b.store.Clock().Status()
		r.Clock = &health.Clock{
			Shows: c.Shows, Doubt: string(c.Doubt),
			JumpSeconds: c.Jump.Seconds(), UncountedSeconds: c.Uncounted.Seconds(), TrustedInSeconds: c.TrustedIn.Seconds(),
		}
	})
}

// logDropped is called only once retention runs, and so after watchSpace.
func (b *Broker) logDropped(d storage.Dropped) {
	for _, topic := range b.topics.Load().Topics() {
		if partition := slices.IndexFunc(topic.Partitions, func(l *storage.Log) bool { return l.ID() == d.Log }); partition >= 0 {
			b.log.Warn("dropped the oldest records to make room on the disk",
				"topic", topic.Name, "partition", partition, "first_offset", d.From, "last_offset", d.To-1, "bytes", d.Bytes)
			return
		}
	}
}
