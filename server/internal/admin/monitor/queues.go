package monitor

import (
	"cmp"
	"slices"

	"skerry/internal/coordinator/share"
	"skerry/internal/health"
	"skerry/server/internal/kafka"
)

// Queue describes one share group, if there is one of that name.
func (m *Monitor) Queue(name string) (health.QueueDetail, bool) {
	group, found := m.Broker.Shares.Status(name)
	return describeQueue(m.Broker, name, group), found
}

func surveyQueues(broker *kafka.Broker) []health.Queue {
	queues := []health.Queue{}
	for _, name := range broker.Shares.Names() {
		if group, found := broker.Shares.Status(name); found {
			queues = append(queues, describeQueue(broker, name, group).Queue)
		}
	}
	slices.SortFunc(queues, health.DeeperFirst)
	return queues
}

func describeQueue(broker *kafka.Broker, name string, group share.GroupStatus) health.QueueDetail {
	d := health.QueueDetail{
		Queue:      health.Queue{Name: name, Members: group.Members, DeadLetterTopic: broker.Catalog.Group(name).DeadLetterTopic},
		Partitions: make([]health.QueuePartition, len(group.Queues)),
	}
	for i, q := range group.Queues {
		t := q.Totals
		d.Partitions[i] = health.QueuePartition{Topic: q.Topic, Partition: q.Index, Start: q.Start, QueueCounts: health.QueueCounts{
			Depth: q.Depth, InFlight: q.InFlight, BackingOff: q.BackingOff, Delayed: q.Delayed, DeadWaiting: q.DeadWaiting,
			Delivered: t.Delivered, Accepted: t.Accepted, Released: t.Released, TimedOut: t.TimedOut,
			Rejected: t.Rejected, Exhausted: t.Exhausted, Expired: t.Expired, Filtered: t.Filtered, Lost: t.Lost, DeadLetters: t.DeadLetters,
		}}
		d.Add(d.Partitions[i].QueueCounts)
		d.LettersBlocked, d.Stalled = cmp.Or(d.LettersBlocked, q.LettersBlocked), cmp.Or(d.Stalled, q.Stalled)
	}
	return d
}
