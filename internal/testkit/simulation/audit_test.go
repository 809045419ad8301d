package simulation

import (
	"slices"
	"strconv"
	"time"

	"skerry/internal/coordinator/group"
	"skerry/internal/coordinator/offsets"
	"skerry/storage"
)

// auditState checks all that does not need the bucket. No client is at work.
func (w *world) auditState() {
	for _, p := range w.partitions {
		w.promise(1, w.box.logOf(p) != nil, "%v is gone", p)
		w.checkBounds(p, w.box.logOf(p).Bounds(), p.ends.last())
		w.checkStart(p)
	}
	w.auditCommits()
	for _, t := range w.transactors {
		w.auditTransactionalOffsets(t)
	}
	for _, t := range w.operator.scratch {
		w.auditScratch(t)
	}
	found := w.box.store.Ledger().Incidents
	w.promise(13, len(found) == 0, "a fault that damages nothing was taken for damage: %+v", found)
}

// checkBounds is given the end that had been shown before the bounds were asked for.
func (w *world) checkBounds(p *partition, b storage.Bounds, shown int64) {
	w.promise(8, b.Start <= b.Stable && b.Stable <= b.End, "%v has the bounds %+v", p, b)
	w.promise(1, b.End >= shown, "%v ends at %d, but was acknowledged or read up to %d", p, b.End, shown)
	w.promise(2, b.Epoch == p.epoch, "the leader epoch of %v went from %d to %d", p, p.epoch, b.Epoch)
	p.ends.raise(b.End)
}

// checkStart wants a policy to explain every record that has left the front of a log.
func (w *world) checkStart(p *partition) {
	l := w.box.logOf(p)
	start := l.Bounds().Start
	w.promise(1, start >= p.trims.last(), "%v starts at %d, after a deletion up to %d", p, start, p.trims.last())
	if start <= max(p.trimAsked, p.excused) {
		return
	}
	w.promise(1, p.Topic == recentTopic, "%v starts at %d, for no reason", p, start)
	for offset := p.excused; offset < start; offset++ {
		if r := p.at[offset]; r != nil {
			w.promise(1, w.maySeemAsOld(r.sent, recentAge) || l.Size() >= recentBytes,
				"retention took %v after %v, and left %d bytes", r, time.Since(r.sent), l.Size())
		}
	}
	p.excused = start
	w.counts[retentionDrops]++
}

func (w *world) offsetOf(groupID, topic string) (at offsets.Position, found, staged bool) {
	key := offsets.Key{Group: groupID, Topic: topic}
	w.must("fetch an offset", func() error {
		return w.box.groups.ReadOffsets(w.ctx, groupID, func(view group.Offsets) {
			at, found = view.Get(key)
			staged = view.IsStaged(key)
		})
	})
	end := w.box.logOf(w.partitions[0]).Bounds().End
	w.promise(9, at.Offset <= end, "%s has committed offset %d, but the log ends at %d", groupID, at.Offset, end)
	return at, found, staged
}

func (w *world) auditCommits() {
	c := w.consumer
	at, found, _ := w.offsetOf(consumerGroup, eventsTopic)
	number, _ := strconv.ParseInt(at.Metadata, 10, 64)
	w.promise(9, number >= c.commits.last(), "the group is at its commit %d, but %d was acknowledged",
		number, c.commits.last())
	w.promise(9, !found || at.Offset == c.places[number-1], "commit %d has become offset %d", number, at.Offset)
	c.commits.raise(number)
}

// auditTransactionalOffsets learns outcomes from the group's offset: it is that of the last committed transaction that
// had one.
func (w *world) auditTransactionalOffsets(t *transactor) {
	at, found, staged := w.offsetOf(t.id, eventsTopic)
	for i, x := range slices.Backward(t.all) {
		if found && x.name == at.Metadata {
			w.promise(11, at.Offset == x.offset, "the offset of %s has become %d", x.name, at.Offset)
			w.settle(x, true)
			return
		}
		if x.hasOffset && (!staged || i < len(t.all)-1) {
			w.settle(x, false)
		}
	}
	w.promise(11, !found, "%s has an offset from %q", t.id, at.Metadata)
}

func (w *world) auditScratch(t *scratchTopic) {
	exists := w.box.topics.Topic(t.name) != nil
	if exists {
		w.promise(1, t.created.learn(true) && (!t.mayBeDeleted || t.deleted.learn(false)), "%s is back", t.name)
		return
	}
	if t.mayBeDeleted {
		w.promise(1, t.deleted.learn(true), "the deletion of %s had failed, but it is gone", t.name)
	} else {
		w.promise(1, t.created.learn(false), "%s is gone", t.name)
	}
	_, found, _ := w.offsetOf(t.name, t.name)
	w.promise(9, !found, "%s is gone, but its offset is not", t.name)
}

// auditRecords reads every log from its start, and wants a reason for each record that is missing.
func (w *world) auditRecords() {
	for _, p := range w.partitions {
		c := w.newActor().newCursor(p, true)
		c.drain(w.box)
		c.committedOnly = false
		c.drain(w.box)
		w.checkStart(p)
		w.checkMissing(c)
	}
}

func (w *world) checkMissing(c *cursor) {
	p := c.partition
	for offset := max(p.trimAsked, p.excused); offset < c.next; offset++ {
		if r := p.at[offset]; r != nil && !c.seen[r] {
			w.promise(1, p.Topic == tableTopic && w.mayBeCompacted(r, c.seen), "%v is gone from offset %d", r, offset)
			w.counts[compactedAway]++
		}
	}
}

func (r *record) mayBeVisible() bool {
	x := r.transaction
	return !r.refused && (x == nil || x.mayCommit && (!x.committed.known || x.committed.value))
}

func (r *record) isVisible() bool {
	x := r.transaction
	return x == nil || x.committed.known && x.committed.value
}

func (w *world) mayBeCompacted(r *record, seen map[*record]bool) bool {
	if !r.isVisible() {
		return true
	}
	// A tombstone may have come and gone before anybody saw it.
	replaced, uncovers := false, false
	for _, other := range w.records {
		if other.partition == r.partition && other.Key[0] == r.Key[0] && other.mayBeVisible() {
			replaced = replaced || other.Offset > r.Offset || other.Offset < 0 && other.Value == nil
			uncovers = uncovers || seen[other] && other.isVisible() && other.Offset < r.Offset && other.Value != nil
		}
	}
	return replaced || r.Value == nil && !uncovers
}
