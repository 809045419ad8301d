package share

import (
	"context"
	"errors"
	"sync"
	"time"

	"skerry/internal/base/alarm"
	"skerry/internal/catalog/settings"
	"skerry/storage"
)

const (
	// retryPause is the wait after a task has failed.
	retryPause = time.Second
	// saveDelay is how long a window that has only skipped records may go unstored.
	saveDelay = time.Second
	// agingInterval is how often share groups are checked for expiry.
	agingInterval = 10 * time.Minute
)

// A task is a kind of background work on a queue. Each call does one bounded step of it.
type task int

const (
	endDeadlines task = iota
	promoteDue
	indexNew
	mergeIndex
	writeDeadLetters
	saveWindow
	taskCount
)

type taskState struct {
	notBefore time.Time
	failure   error // of the last step
}

// dueAt returns when a task has work, or the zero time. It needs the lock.
func (q *queue) dueAt(kind task, now time.Time) (at time.Time) {
	switch {
	case q.closed:
	case kind == endDeadlines:
		at = q.window.NextDeadline()
	case kind == promoteDue && q.index.Len() > 0 && q.window.CopyRoom(policyOf(q.settings())) > 0:
		wait := min(max(q.index.NextDue()-q.env.deadlines(), 0), clockCheck.Milliseconds())
		if q.copyRoom(q.settings()) == 0 { // other windows do not say when they shrink
			wait = max(wait, retryPause.Milliseconds())
		}
		at = now.Add(time.Duration(wait) * time.Millisecond)
	case kind == indexNew && q.indexTo > q.window.IndexedTo && !q.index.Full(),
		kind == mergeIndex && q.index.NeedsMerge(),
		kind == writeDeadLetters && q.window.Count().Dead > 0:
		at = now
	case kind == saveWindow && !q.unsavedSince.IsZero():
		at = q.unsavedSince.Add(saveDelay)
	}
	if earliest := q.tasks[kind].notBefore; !at.IsZero() && at.Before(earliest) {
		return earliest
	}
	return at
}

// do takes one step of a task, and returns the pause before the next. The caller must not hold the lock.
func (q *queue) do(ctx context.Context, kind task, group *settings.Group) (pause time.Duration, err error) {
	switch kind {
	case promoteDue:
		return q.promote(ctx, group)
	case indexNew:
		return q.indexDelayed(ctx, group)
	case mergeIndex:
		return q.merge(ctx)
	case writeDeadLetters:
		return q.writeLetters(ctx, group)
	default: // Ending deadlines and saving the window are the same step.
		_, err = q.update(func(s *state, _ *storage.Change) error {
			s.window.Tick(q.env.now(), policyOf(group))
			return nil
		})
		return promotePause, err
	}
}

func (q *queue) postpone(kind task, pause time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tasks[kind].notBefore = q.env.now().Add(pause)
}

// scheduleTasks tells the scheduler when the queue's next task is due. It needs the lock.
func (q *queue) scheduleTasks() {
	now := q.env.now()
	var next time.Time
	for kind := range taskCount {
		next = alarm.Earlier(next, q.dueAt(kind, now))
	}
	q.env.scheduler.bringForward(q, next)
}

// doTasks takes one step of each task that is due.
func (q *queue) doTasks(ctx context.Context) {
	for kind := range taskCount {
		q.mu.Lock()
		now := q.env.now()
		at := q.dueAt(kind, now)
		q.mu.Unlock()
		if at.IsZero() || at.After(now) {
			continue
		}
		pause, err := q.do(ctx, kind, q.settings())
		switch {
		case errors.Is(err, errPending):
			pause, err = arrivalPoll, nil
		case err != nil:
			pause = retryPause
		}
		q.mu.Lock()
		if err != nil && q.tasks[kind].failure == nil && !q.closed && ctx.Err() == nil {
			q.env.shell.Warn("a share group's work is held up", q.attributes("err", err)...)
		}
		q.tasks[kind] = taskState{notBefore: q.env.now().Add(pause), failure: err}
		q.mu.Unlock()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.changed()
}

// A scheduler holds the time at which each queue may next have a task.
type scheduler struct {
	mu      sync.Mutex
	alarms  alarm.Queue[*queue]
	changed chan struct{}
}

// bringForward never postpones an alarm: one needless wake-up is cheaper than moving the alarm at every acquisition.
func (a *scheduler) bringForward(q *queue, at time.Time) {
	if at.IsZero() {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if set := a.alarms.At(q); set.IsZero() || at.Before(set) {
		a.alarms.Set(q, at)
		notify(a.changed)
	}
}

// take returns a queue that is due, if there is one, and the time at which the next is due.
func (a *scheduler) take(now time.Time) (*queue, time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	q, due := a.alarms.Due(now)
	if due {
		a.alarms.Set(q, time.Time{})
	}
	return q, a.alarms.Next()
}

// work is the goroutine that does the tasks of all queues. Nothing else changes the indexes of delayed records.
func (c *Coordinator) work(ctx context.Context) {
	defer c.env.longBatch.close()
	for ctx.Err() == nil {
		now := c.now()
		q, next := c.env.scheduler.take(now)
		next = alarm.Earlier(next, c.env.longBatch.closeIfUnused(now))
		var alarmed <-chan time.Time
		if q != nil {
			q.doTasks(ctx)
			notify(c.env.scheduler.changed)
		} else if !next.IsZero() {
			alarmed = time.After(next.Sub(now))
		}
		select {
		case <-alarmed:
		case <-c.env.scheduler.changed:
		case <-c.topicsDeleted:
			c.followTopics(true)
		case <-c.topicsCreated:
			c.followTopics(false)
		case <-ctx.Done():
		}
	}
}
