package writer

import (
	"skerry/storage/internal/segment"
	"slices"
)

// spareUnsent deleted logs are remembered through an outage. With more, the next snapshot has every log instead.
const spareUnsent = 1024

// Unsent is the logs that have changed since the last snapshot that the remote tier holds whole. A snapshot has all
// of those changes, and not only what is new since the snapshot before, so any snapshot that waits can be dropped.
type Unsent struct {
	w    *Writer
	logs []*Log
	// next numbers the next snapshot, and from is the first number after the one that the remote tier holds.
	next, from int64
	// forgotten is the number of the snapshot that came next when the list was last given up.
	forgotten int64
}

// unsentMarks are the numbers of the first snapshots to show a log's last changes, or 0.
type unsentMarks struct {
	changed int64
	// rewritten is for a change to any segment but the newest.
	rewritten int64
}

// needsAll reports whether the list lacks something. After each start, it does until a snapshot is settled.
func (u *Unsent) needsAll() bool { return u.forgotten >= u.from }

func (u *Unsent) pending(mark int64) bool { return mark > 0 && mark >= u.from }

// note does nothing while the next snapshot is bound to have every log, as it always is without a remote tier.
func (u *Unsent) note(l *Log) {
	if l.unsent.changed == u.next || u.forgotten == u.next {
		return
	}
	if !u.pending(l.unsent.changed) {
		u.logs = append(u.logs, l)
	}
	l.unsent.changed = u.next
	if len(u.logs) > 2*len(u.w.Logs.all)+spareUnsent {
		u.forget()
	}
}

func (u *Unsent) noteRewrite(l *Log) {
	l.unsent.rewritten = u.next
	u.note(l)
}

func (u *Unsent) forget() {
	for _, l := range u.logs {
		l.unsent.changed = 0
	}
	u.logs, u.forgotten = nil, u.next
}

// Forget has snapshots be complete until one is settled.
func (u *Unsent) Forget() {
	u.w.mu.Lock()
	defer u.w.mu.Unlock()
	u.forget()
}

// Logs returns the logs that may have something to upload. The caller must not change the slice.
func (u *Unsent) Logs() []*Log {
	u.w.mu.Lock()
	defer u.w.mu.Unlock()
	if u.needsAll() {
		return u.w.Logs.All()
	}
	return slices.Clone(u.logs)
}

// Frozen is the moment at which Freeze has shown the logs.
type Frozen struct {
	Number int64
	// Complete means that every log is shown.
	Complete bool
	Boot     int32
	Seq      Seq
	// Logs is how many logs are shown.
	Logs int
}

// Freeze shows logs as of one commit: all of them if complete is set or the list lacks something, and else those
// that have changed. It calls begin, and then visit for each log in order of id, with the log's producers packed.
// Whole says that any of the log's segments may have changed. The writer's lock is held throughout.
func (u *Unsent) Freeze(complete bool, begin func(Frozen), visit func(l *Log, whole bool)) {
	w := u.w
	w.mu.Lock()
	defer w.mu.Unlock()
	complete = complete || u.needsAll()
	var logs []*Log
	if complete {
		logs = w.Logs.All()
	} else {
		logs = slices.SortedFunc(slices.Values(u.logs), byID)
	}
	begin(Frozen{u.next, complete, int32(w.journal.Head().Boot), w.commits.lastSeq(), len(logs)})
	u.next++
	for _, l := range logs {
		l.Partition.Producers.Pack()
		w.Producers.recount(l)
		visit(l, complete || u.pending(l.unsent.rewritten))
	}
}

// Settle says that the remote tier holds all of a snapshot, which showed the given logs.
func (u *Unsent) Settle(number int64, shown []segment.LogID) {
	u.w.mu.Lock()
	defer u.w.mu.Unlock()
	u.from = max(u.from, number+1)
	var kept []*Log
	for _, l := range u.logs {
		if u.pending(l.unsent.changed) {
			kept = append(kept, l)
		}
	}
	u.logs = kept
	// The remote tier may have lost part of a log, which then stays in the backlog.
	for _, id := range shown {
		if l := u.w.Logs.all[id]; l != nil && l.Tiers().PendingBytes > 0 {
			u.note(l)
		}
	}
}
