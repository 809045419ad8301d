package monitor

import (
	"slices"
	"time"

	"skerry/internal/catalog"
	"skerry/internal/health"
)

// snapshotInterval is the time between snapshots. Rates are taken since the older of two, so over one to two intervals.
const snapshotInterval = time.Minute

type snapshotPair struct{ older, newer endOffsets }

// endOffsets is where every partition ended at one time.
type endOffsets struct {
	at       time.Time
	appended uint64               // the store's count, which tells when nothing has moved
	ends     map[[16]byte][]int64 // by topic id
	mirror   bool                 // a read-only broker's logs grow by history, not by traffic
}

func (s *surveyor) snapshotEnds(appended uint64) endOffsets {
	topics := s.state.Catalog.Topics()
	m := endOffsets{time.Now(), appended, make(map[[16]byte][]int64, len(topics)), s.state.Store.IsMirror()}
	for _, t := range topics {
		ends := make([]int64, len(t.Partitions))
		for i, log := range t.Partitions {
			ends[i] = log.Bounds().End
		}
		m.ends[t.ID] = ends
	}
	return m
}

// describe sums up a topic since the snapshot, and passes each partition to visit, which may be nil.
func (m *endOffsets) describe(t *catalog.Topic, visit func(health.Partition)) health.Topic {
	topic := health.Topic{Name: t.Name, Internal: t.Internal, Partitions: len(t.Partitions)}
	topic.OnlyCompacted = t.Log.Compact && !t.Log.Delete
	ends, seconds := m.ends[t.ID], time.Since(m.at).Seconds()
	var hottest health.Partition
	for i, log := range t.Partitions {
		bounds := log.Bounds()
		p := health.Partition{Partition: int32(i), StartOffset: bounds.Start, EndOffset: bounds.End}
		p.LocalBytes = log.Tiers().LocalBytes
		p.TieredBytes = max(log.Size()-p.LocalBytes, 0)
		switch {
		case m.mirror:
		case i < len(ends):
			p.RecentRecords = bounds.End - ends[i]
		default: // a newer partition began at 0
			p.RecentRecords = bounds.End
		}
		p.RecordsPerSecond = float64(p.RecentRecords) / seconds
		topic.AppendedRecords += bounds.End
		topic.Add(p.Load)
		if t.Log.Delete && !t.Internal {
			held := heldIn(log)
			topic.Held.Add(held)
			topic.HeldBytes += slices.Max(held[:])
		}
		if p.RecentRecords > hottest.RecentRecords {
			hottest = p
		}
		if visit != nil {
			visit(p)
		}
	}
	if hottest.RecentRecords > 0 {
		topic.Hottest = new(hottest)
	}
	return topic
}

// Topic describes a topic with each of its partitions, if it exists.
func (m *Monitor) Topic(name string) (detail health.TopicDetail, found bool) {
	t := m.State.Catalog.Topic(name)
	if t == nil {
		return detail, false
	}
	detail.Topic = m.surveyor.snapshots.Load().older.describe(t, func(p health.Partition) {
		detail.ByPartition = append(detail.ByPartition, p)
	})
	return detail, true
}
