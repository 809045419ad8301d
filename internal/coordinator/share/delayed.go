package share

import (
	"context"
	"time"

	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/share/delays"
	"skerry/internal/coordinator/share/window"
)

const (
	// stepBytes of delayed records are moved at a time, so that no chore keeps the others waiting.
	stepBytes = 512 << 10
	// fewCopies may be in a window even past maxSpans, so that every queue moves.
	fewCopies = 16
	// These pauses let records that trickle in, or come due one by one, share a write.
	siftPause, promotePause = 20 * time.Millisecond, 10 * time.Millisecond
	// Merging rests for mergePause after each promotion that leaves records later than lateAfter.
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
	due, err := index.Take(q.readShelf, now, room, 4*stepBytes)
	if err != nil || index.Len() == waiting {
		return promotePause, err
	}
	if index.NextDue() > now {
		pause = promotePause
	}
	if index.NextDue() < now-lateAfter.Milliseconds() && !index.Full() {
		q.postpone(mergeIndex, mergePause)
	}
	return pause, q.shelve(ctx, 0, nil, &index, func(w *window.Window) {
		w.Totals.Lost += waiting - index.Len() - int64(len(due))
		for _, e := range due {
			w.Admit(e.Source, window.Copy{Shelf: e.Shelf, Offset: e.Offset})
		}
	})
}

func (q *queue) merge(ctx context.Context) (pause time.Duration, err error) {
	q.mu.Lock()
	index := q.index.Clone()
	q.mu.Unlock()
	waiting := index.Len()
	pages, err := index.Merge(q.readShelf, 2*stepBytes)
	if err != nil {
		return 0, err
	}
	return 0, q.shelve(ctx, delays.Merged, pages, &index, func(w *window.Window) { w.Totals.Lost += waiting - index.Len() })
}
