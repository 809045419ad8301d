package group

import (
	"log/slog"
	"time"

	"skerry/internal/base/rebalance"
	"skerry/internal/catalog"
	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator"
	"skerry/internal/coordinator/group/classic"
	"skerry/internal/coordinator/group/consumer"
	"skerry/internal/coordinator/group/idle"
	"skerry/internal/coordinator/offsets"
	"skerry/storage"
)

// state is all that the coordinator knows about groups. Every record goes through it, live and at start-up: it hands
// the record to storage, and then applies it to the machines or to the index of idle groups.
//
// Its methods need the coordinator's lock. Those that store something release the lock for the write: see
// coordinator.Lock.
type state struct {
	shell    *coordinator.Shell
	store    *storage.Store
	topics   *liveTopics
	log      *slog.Logger
	mu       *coordinator.Lock
	settings *settings.Broker

	machines
	idle     idleGroups
	reserved map[string]bool // the ids of share groups
	history  rebalance.Log
	pending  pendingGroups
	storing  update // the one whose write is in progress, if any

	incomplete map[int64]bool // for IncompleteTransactions; only replay changes it
}

func (s *state) configure(broker *settings.Broker) {
	s.settings = broker
	s.classic.Configure(s.classicConfig())
	s.consumer.Configure(s.consumerConfig())
}

func (s *state) classicConfig() classic.Config {
	broker := s.settings
	return classic.Config{
		InitialDelay:  broker.GroupInitialRebalanceDelay,
		MinSession:    broker.GroupMinSessionTimeout,
		MaxSession:    broker.GroupMaxSessionTimeout,
		MaxGroups:     s.store.Scale().Of(maxGroups),
		MaxMembers:    min(broker.GroupMaxSize, maxMembers),
		MaxPending:    maxPendingMembers,
		MaxGroupBytes: maxGroupBytes,
		MaxBytes:      s.store.Scale().Of(maxMembershipBytes),
		Elsewhere:     func() (groups, bytes int) { return s.consumer.Held() },
		NewUUID:       newUUID,
	}
}

func (s *state) consumerConfig() consumer.Config {
	broker := s.settings
	return consumer.Config{
		Timing:        func(id string) consumer.Timing { return consumer.Timing(s.topics.Group(id).Consumer) },
		Assignors:     broker.Consumer.Assignors,
		Upgrade:       broker.Consumer.Upgrade,
		Downgrade:     broker.Consumer.Downgrade,
		MaxGroups:     s.store.Scale().Of(maxGroups),
		MaxMembers:    min(broker.Consumer.MaxSize, maxMembers),
		MaxGroupBytes: maxGroupBytes,
		MaxBytes:      s.store.Scale().Of(maxMembershipBytes),
		Topics:        catalogTopics{s.topics.Catalog},
		Classic:       s.classic,
		NewID:         newMemberID,
	}
}

func (s *state) has(groupID string) bool {
	return s.holds(groupID) || s.idle.has(groupID)
}

// write hands an update to storage, and then applies it in memory. If storage refuses, nothing changes.
func (s *state) write(now time.Time, u update) error {
	if u.isEmpty() {
		return nil
	}
	var change storage.Change
	stamp := s.store.Clock().Stamp(now)
	if u.group != nil && u.group.Value != nil && u.idle == nil {
		// Offsets expire by this time, so it must come from the store's clock.
		u.group.Value.CurrentStateTimestamp = stamp
	}
	first := u.appendTo(&change, s.shell.Log(), stamp)
	s.storing = u
	seq, err := s.mu.Write(s.shell, &change)
	s.storing = update{}
	if err != nil {
		return s.shell.Unavailable(err)
	}
	s.apply(now, u, seq)
	if u.idle != nil {
		s.idle.apply(u.idle, first.BaseOffset())
	}
	return nil
}

func (s *state) apply(now time.Time, u update, seq storage.Seq) {
	if id, changed := u.changedGroup(); changed {
		s.pending.add(id, seq, s.store.Durable())
	}
	for _, r := range u.commits {
		s.applyOffset(r, u.transaction)
	}
	for _, key := range u.tombstones {
		s.applyOffset(offsets.Tombstone(key), nil)
	}
	if u.group != nil {
		s.classic.Apply(*u.group)
	}
	for _, r := range u.consumer {
		s.applyConsumer(r)
	}
	s.noteUse(now, u)
}

// noteUse keeps track of how long each group in memory has been in use.
func (s *state) noteUse(now time.Time, u update) {
	id, used := u.changedGroup()
	if len(u.commits) > 0 && !u.commits[0].IsDrop() {
		id, used = u.commits[0].Group, true
	}
	if used && s.holds(id) {
		s.idle.leaving.Use(id, now)
	} else if used {
		s.idle.leaving.Forget(id)
	}
}

func (s *state) writeMarker(change *storage.Change, producerID int64, commit bool) error {
	_, err := s.mu.Write(s.shell, change)
	if err == nil {
		s.offsets.EndTransaction(producerID, commit)
	}
	return err
}

// writeTopicDeletion adds the tombstones of topics' offsets to the change that deletes the topics, so that a new topic
// of the same name never inherits them. A commit that was decided earlier has its offsets among the tombstones.
// A later commit waits for this write, and then finds that the topic is not live.
func (s *state) writeTopicDeletion(topics []*catalog.Topic, change *storage.Change) (storage.Seq, error) {
	names := make(map[string]bool, len(topics))
	for _, topic := range topics {
		names[topic.Name] = true
	}
	var u update
	stamp := s.store.Clock().Now()
	u.commits, u.tombstones = s.offsets.Deletion(names, s.store.Scale().Of(maxCommitBytes), stamp)
	u.appendTo(change, s.shell.Log(), stamp)
	seq, err := s.mu.Write(s.shell, change)
	if err != nil {
		return 0, err
	}
	s.apply(time.Now(), u, seq)
	s.topics.markDeleted(topics)
	for _, topic := range topics {
		s.idle.expiries.DropTopic(topic.ID)
	}
	return seq, nil
}

// deleteGroup deletes an empty group, given the keys of all its offsets.
func (s *state) deleteGroup(now time.Time, groupID string, keys []offsets.Key) error {
	if s.idle.has(groupID) && !s.holds(groupID) {
		return s.write(now, update{idle: &idle.Record{Group: groupID, Deleted: true}})
	}
	u, err := s.deletion(groupID, keys)
	if s.idle.has(groupID) {
		u.idle = &idle.Record{Group: groupID, Deleted: true}
	}
	if err == nil {
		err = s.write(now, u)
	}
	if err == nil {
		s.history.Forget(groupID)
	}
	return err
}
