package share

import (
	"context"
	"time"

	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/share/delays"
	"skerry/internal/coordinator/share/window"
)

const (
	// stepBytes bounds the delayed records that one step moves, so that no task keeps the others waiting.
	stepBytes = 512 << 10
	// fewCopies is how many delayed records a window may hold even past maxSpans, so that every queue makes progress.
	fewCopies = 16
	// These pauses let records that trickle in, or come due one by one, share a write.
	indexPause, promotePause = 20 * time.Millisecond, 10 * time.Millisecond
	// Merging pauses for mergePause after each promotion that leaves records overdue by more than lateAfter.
	lateAfter, mergePause = 100 * time.Millisecond, 250 * time.Millisecond
	// clockCheck is the longest sleep for a due time, as the wall clock may be set meanwhile.
	clockCheck = 5 * time.Second
)

// copyRoom is the window's CopyRoom, within the limit on all windows. It needs the lock.
func (q *queue) copyRoom(group *settings.Group) int64 {
	room := q.window.CopyRoom(policyOf(group))
	if shared := maxSpans - q.env.spans.Load(); shared < room {
		return min(room, max(shared, fewCopies-q.window.Count().Copies, 0))
	}
	return room
}

// promote moves the records that are due from the index to the window. Their copies stay where they are.
func (q *queue) promote(ctx context.Context, group *settings.Group) (pause time.Duration, err error) {
	q.mu.Lock()
	room, index := q.copyRoom(group), q.index.Clone()
	waiting := index.Len()
	q.mu.Unlock()
	now := q.env.deadlines()
	due, err := index.Take(q.readLevel, now, room, 4*stepBytes)
	if err != nil || index.Len() == waiting {
		return promotePause, err
	}
	if index.NextDue() > now {
		pause = promotePause
	}
	if index.NextDue() < now-lateAfter.Milliseconds() && !index.Full() {
		q.postpone(mergeIndex, mergePause)
	}
	return pause, q.storeIndex(ctx, 0, nil, &index, func(w *window.Window) {
		w.Totals.Lost += waiting - index.Len() - int64(len(due))
		for _, e := range due {
			w.Admit(e.Source, window.Copy{Level: e.Level, Offset: e.Offset})
		}
	})
}

func (q *queue) merge(ctx context.Context) (pause time.Duration, err error) {
	q.mu.Lock()
	index := q.index.Clone()
	q.mu.Unlock()
	waiting := index.Len()
	pages, err := index.Merge(q.readLevel, 2*stepBytes)
	if err != nil {
		return 0, err
	}
	return 0, q.storeIndex(ctx, delays.Merged, pages, &index, func(w *window.Window) {
		w.Totals.Lost += waiting - index.Len()
	})
}
