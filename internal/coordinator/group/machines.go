package group

import (
	"time"

	"skerry/internal/base/alarm"
	"skerry/internal/coordinator/group/classic"
	"skerry/internal/coordinator/group/consumer"
	"skerry/internal/coordinator/offsets"
)

// machines holds groups in memory: either all that are not idle, or a copy of one idle group for a request that reads
// it.
type machines struct {
	classic  *classic.Machine
	consumer *consumer.Machine // no group id is in both machines
	offsets  *offsets.Store
}

func (m machines) holds(groupID string) bool {
	return m.classic.Has(groupID) || m.consumer.Has(groupID)
}

func (m machines) usage(groupID string) classic.Usage {
	if m.consumer.Has(groupID) {
		return m.consumer.Usage(groupID)
	}
	return m.classic.Usage(groupID)
}

// deletion returns the update that deletes an empty group, given the keys of all its offsets.
func (m machines) deletion(groupID string, keys []offsets.Key) (u update, err error) {
	u.tombstones = keys
	if m.consumer.Has(groupID) {
		// Once compaction has taken the group's other records, its offsets make a classic group in recovery.
		u.group = &classic.Record{Group: groupID}
		u.consumer, err = m.consumer.Delete(groupID)
	} else {
		u.group = new(classic.Record)
		*u.group, err = m.classic.Delete(groupID)
	}
	return u, err
}

// creation returns the update that makes an empty group as it is, without its offsets.
func (m machines) creation(groupID string) update {
	if m.consumer.Has(groupID) {
		return update{consumer: m.consumer.Records(groupID)}
	}
	return update{group: m.classic.EmptyRecord(groupID)}
}

func (m machines) nextDeadline() time.Time {
	return alarm.Earlier(m.classic.NextDeadline(), m.consumer.NextDeadline())
}

// renewSession only postpones a deadline, so the deadline timer need not be reset.
func (m machines) renewSession(now time.Time, key memberKey) {
	m.classic.RenewSession(now, key.group, key.member)
	m.consumer.RenewSession(now, key.group, key.member)
}
