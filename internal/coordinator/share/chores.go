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
	// retryPause follows a chore that has failed.
	retryPause = time.Second
	// saveDelay is how long a window that has only skipped records may go unstored.
	saveDelay = time.Second
	// agingInterval is how often the groups' ages are looked at.
	agingInterval = 10 * time.Minute
)

// A chore is work on a queue that no request waits for. Each does one bounded step.
type chore int

const (
	endDeadlines chore = iota
	promoteDue
	siftDelayed
	mergeIndex
	buryDead
	saveWindow
	choreCount
)

type choreState struct {
	notBefore time.Time
	failure   error // of the last step
}

// dueAt returns when a chore has work, or the zero time. It needs the lock.
func (q *queue) dueAt(ch chore, now time.Time) (at time.Time) {
	switch {
	case q.gone:
	case ch == endDeadlines:
		at = q.window.NextDeadline()
	case ch == promoteDue && q.index.Len() > 0 && q.window.CopyRoom(policyOf(q.settings())) > 0:
		wait := min(max(q.index.NextDue()-q.env.deadlines(), 0), clockCheck.Milliseconds())
		if q.copyRoom(q.settings()) == 0 { // other windows do not say when they shrink
			wait = max(wait, retryPause.Milliseconds())
		}
		at = now.Add(time.Duration(wait) * time.Millisecond)
	case ch == siftDelayed && q.siftTo > q.window.Sifted && !q.index.Full(),
		ch == mergeIndex && q.index.Untidy(),
		ch == buryDead && q.window.Count().Dead > 0:
		at = now
	case ch == saveWindow && !q.unsavedSince.IsZero():
		at = q.unsavedSince.Add(saveDelay)
	}
	if rest := q.chores[ch].notBefore; !at.IsZero() && at.Before(rest) {
		return rest
	}
	return at
}

// do takes a step, and returns how long to leave the chore alone. It runs without the lock.
func (q *queue) do(ctx context.Context, ch chore, group *settings.Group) (pause time.Duration, err error) {
	switch ch {
	case promoteDue:
		return q.promote(ctx, group)
	case siftDelayed:
		return q.sift(ctx, group)
	case mergeIndex:
		return q.merge(ctx)
	case buryDead:
		return q.writeLetters(ctx, group)
	default: // to store the window is to bring it up to date
		_, err = q.update(func(s *state, _ *storage.Change) error {
			s.window.Tick(q.env.now(), policyOf(group))
			return nil
		})
		return promotePause, err
	}
}

func (q *queue) postpone(ch chore, pause time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.chores[ch].notBefore = q.env.now().Add(pause)
}

// planChores puts the queue on the agenda. It needs the lock.
func (q *queue) planChores() {
	now := q.env.now()
	var next time.Time
	for ch := range choreCount {
		next = alarm.Earlier(next, q.dueAt(ch, now))
	}
	q.env.agenda.bringForward(q, next)
}

// doChores takes one step of each chore that is due.
func (q *queue) doChores(ctx context.Context) {
	for ch := range choreCount {
		q.mu.Lock()
		now := q.env.now()
		at := q.dueAt(ch, now)
		q.mu.Unlock()
		if at.IsZero() || at.After(now) {
			continue
		}
		pause, err := q.do(ctx, ch, q.settings())
		switch {
		case errors.Is(err, errNotYet):
			pause, err = arrivalPoll, nil
		case err != nil:
			pause = retryPause
		}
		q.mu.Lock()
		if err != nil && q.chores[ch].failure == nil && !q.gone && ctx.Err() == nil {
			q.env.shell.Warn("a share group's work is held up", q.attributes("err", err)...)
		}
		q.chores[ch] = choreState{notBefore: q.env.now().Add(pause), failure: err}
		q.mu.Unlock()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.changed()
}

// An agenda holds when each queue may next have chores.
type agenda struct {
	mu      sync.Mutex
	alarms  alarm.Queue[*queue]
	changed chan struct{}
}

// bringForward never puts an alarm off: to wake once for nothing is cheaper than to move it with every lock.
func (a *agenda) bringForward(q *queue, at time.Time) {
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

// take returns a queue whose time has come, or else when the next one's will.
func (a *agenda) take(now time.Time) (*queue, time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	q, due := a.alarms.Due(now)
	if due {
		a.alarms.Set(q, time.Time{})
	}
	return q, a.alarms.Next()
}

// work is the goroutine that does all chores. It alone changes the indexes of delays.
func (c *Coordinator) work(ctx context.Context) {
	defer c.env.longBatch.close()
	for ctx.Err() == nil {
		now := c.now()
		q, next := c.env.agenda.take(now)
		next = alarm.Earlier(next, c.env.longBatch.closeIfUnused(now))
		var alarmed <-chan time.Time
		if q != nil {
			q.doChores(ctx)
			notify(c.env.agenda.changed)
		} else if !next.IsZero() {
			alarmed = time.After(next.Sub(now))
		}
		select {
		case <-alarmed:
		case <-c.env.agenda.changed:
		case <-c.topicsDeleted:
			c.followTopics(true)
		case <-c.topicsCreated:
			c.followTopics(false)
		case <-ctx.Done():
		}
	}
}
