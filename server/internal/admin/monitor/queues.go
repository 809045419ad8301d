package monitor

import (
	"cmp"
	"slices"

	"skerry/internal/broker"
	"skerry/internal/coordinator/share"
	"skerry/internal/health"
)

// Queue describes one share group, if there is one of that name.
func (m *Monitor) Queue(name string) (health.QueueDetail, bool) {
	group, found := m.State.Shares.Status(name)
	return describeQueue(m.State, name, group), found
}

func surveyQueues(state *broker.State) []health.Queue {
	queues := []health.Queue{}
	for _, name := range state.Shares.Names() {
		if group, found := state.Shares.Status(name); found {
			queues = append(queues, describeQueue(state, name, group).Queue)
		}
	}
	slices.SortFunc(queues, health.DeeperFirst)
	return queues
}

func describeQueue(state *broker.State, name string, group share.GroupStatus) health.QueueDetail {
	d := health.QueueDetail{
		Queue: health.Queue{
			Name: name, Members: group.Members, DeadLetterTopic: state.Catalog.Group(name).DeadLetterTopic,
		},
		Partitions: make([]health.QueuePartition, len(group.Queues)),
	}
	for i, q := range group.Queues {
		t := q.Totals
		d.Partitions[i] = health.QueuePartition{Topic: q.Topic, Partition: q.Index, Start: q.Start,
			QueueCounts: health.QueueCounts{
				Depth: q.Depth, InFlight: q.InFlight, BackingOff: q.BackingOff, Delayed: q.Delayed,
				DeadWaiting: q.DeadWaiting,
				Delivered:   t.Delivered, Accepted: t.Accepted, Released: t.Released, TimedOut: t.TimedOut,
				Rejected: t.Rejected, Exhausted: t.Exhausted, Expired: t.Expired, Filtered: t.Filtered, Lost: t.Lost,
				DeadLetters: t.DeadLetters,
			}}
		d.Add(d.Partitions[i].QueueCounts)
		d.LettersBlocked, d.Stalled = cmp.Or(d.LettersBlocked, q.LettersBlocked), cmp.Or(d.Stalled, q.Stalled)
	}
	return d
}
