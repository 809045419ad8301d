package monitor

import (
	"time"

	"skerry/internal/catalog"
	"skerry/internal/health"
)

// markInterval is the time between marks. Rates are taken since the older of two, so over one to two intervals.
const markInterval = time.Minute

type marks struct{ older, newer mark }

// mark is where every partition ended at one time.
type mark struct {
	at       time.Time
	appended uint64               // the store's count, which tells when nothing has moved
	ends     map[[16]byte][]int64 // by topic id
	mirror   bool                 // what its logs gain is history, not traffic
}

func (s *surveyor) mark(appended uint64) mark {
	topics := s.state.Catalog.Topics()
	m := mark{time.Now(), appended, make(map[[16]byte][]int64, len(topics)), s.state.Store.IsMirror()}
	for _, t := range topics {
		ends := make([]int64, len(t.Partitions))
		for i, log := range t.Partitions {
			ends[i] = log.Bounds().End
		}
		m.ends[t.ID] = ends
	}
	return m
}

// describe sums up a topic since the mark, and gives each partition to visit, if that is not nil.
func (m *mark) describe(t *catalog.Topic, visit func(health.Partition)) health.Topic {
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
		if topic.Add(p.Load); p.RecentRecords > hottest.RecentRecords {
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
	detail.Topic = m.surveyor.marks.Load().older.describe(t, func(p health.Partition) { detail.ByPartition = append(detail.ByPartition, p) })
	return detail, true
}
