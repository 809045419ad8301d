package share

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/catalog/settings"
	"skerry/internal/coordinator/share/session"
	"skerry/storage"
)

// arrivalPoll is how often a fetch looks for records that are on their way from the bucket.
const arrivalPoll = 50 * time.Millisecond

// A FetchRequest adds its named partitions to its session.
type FetchRequest struct {
	Request
	Forgotten []Partition

	MaxWait    time.Duration
	MaxBytes   int
	MaxRecords int64
	Strict     bool // MaxRecords holds even within a batch
	// Waiting is called once the request's memory is no longer needed.
	Waiting func()
}

// Fetched is the answer to a FetchRequest. It must be released.
type Fetched struct {
	Results []Result
	reads   []storage.Records
}

// Release ends the use of the records.
func (f *Fetched) Release() {
	for _, records := range f.reads {
		records.Release()
	}
}

// A fetch is one request in progress.
type fetch struct {
	Fetched
	c        *Coordinator
	request  *FetchRequest
	settings *settings.Group
	wake     chan struct{}
	places   map[Partition]int // in Results
	seq      storage.Seq       // the answer waits for this commit

	records int64 // acquired
	bytes   int
	failed  bool
	retryIn time.Duration // if a queue has more to do without a wake-up; otherwise negative
}

// Fetch answers a ShareFetch request, once its acknowledgements are durable.
func (c *Coordinator) Fetch(ctx context.Context, r *FetchRequest) (Fetched, error) {
	if err := r.check(); err != nil {
		return Fetched{}, err
	}
	f := &fetch{c: c, request: r, wake: make(chan struct{}, 1), places: map[Partition]int{}}
	partitions, closed, err := f.enter()
	if err != nil {
		return Fetched{}, err
	}
	for _, n := range r.Named {
		if len(n.Acks) > 0 {
			f.result(n.Partition).AckErr = c.acknowledge(&r.Request, n, &f.seq)
		}
	}
	r.Named, r.Forgotten = nil, nil
	r.Waiting()
	if r.Epoch != session.CloseEpoch && !r.Renews {
		f.poll(ctx, f.open(partitions), closed)
	}
	select {
	case <-closed:
		if r.Epoch == session.CloseEpoch || f.records > 0 && !c.hasSession(r.key()) {
			f.seq = max(f.seq, c.abandon(r.key()))
		}
	default:
	}
	if err := c.awaitDurable(ctx, f.seq); err != nil {
		f.Release()
		return Fetched{}, err
	}
	return f.Fetched, nil
}

func (c *Coordinator) hasSession(key session.Key) bool {
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	return c.sessions.Has(key)
}

// enter opens, updates or closes the request's session, and returns the partitions to fetch from.
func (f *fetch) enter() (partitions []Partition, closed <-chan struct{}, err error) {
	c, r := f.c, f.request
	var named []Partition
	for _, n := range r.Named {
		if r.Epoch == session.OpenEpoch && len(n.Acks) > 0 {
			return nil, nil, kerr.InvalidRequest
		}
		named = append(named, n.Partition)
	}
	c.mu.LockDuringWrite()
	defer c.mu.Unlock()
	if r.Epoch == session.OpenEpoch {
		_, maxSessions := c.topics.Layers().Broker.ShareLimits()
		closed, err = c.sessions.Open(r.key(), r.Connection, r.Principal, maxSessions)
	} else {
		closed, err = c.sessions.Advance(r.key(), r.Principal, r.Epoch)
	}
	if err != nil || r.Epoch == session.CloseEpoch {
		return nil, closed, err
	}
	partitions, added, err := c.sessions.Update(r.key(), named, r.Forgotten, c.store.Scale().Of(maxSessionPartitions))
	for i := 0; i < len(added) && r.MaxBytes > 0; i++ {
		f.result(added[i])
	}
	return partitions, closed, err
}

// result returns a partition's place in the answer, which is valid until the next call.
func (f *fetch) result(p Partition) *Result {
	if _, has := f.places[p]; !has {
		f.places[p] = len(f.Results)
		f.Results = append(f.Results, Result{Partition: p})
	}
	return &f.Results[f.places[p]]
}

func (f *fetch) open(partitions []Partition) (queues []*queue) {
	for _, p := range partitions {
		topic, err := f.c.topicOf(&f.request.Request, p)
		var q *queue
		var seq storage.Seq
		if err == nil {
			q, seq, err = f.c.open(f.request.Group, topic, p.Index)
		}
		if err != nil {
			f.result(p).Err = err
			continue
		}
		queues, f.seq = append(queues, q), max(f.seq, seq)
	}
	return queues
}

// poll waits at every queue, until one gives the fetch records or the time is up. Fetches are served in order of
// arrival, so that all members get work.
func (f *fetch) poll(ctx context.Context, queues []*queue, closed <-chan struct{}) {
	if len(queues) == 0 && len(f.Results) > 0 || f.request.MaxRecords <= 0 || f.request.MaxBytes <= 0 {
		return
	}
	watcher := f.c.store.NewWatcher()
	for _, q := range queues {
		q.join(f)
	}
	defer func() {
		watcher.Reset()
		for _, q := range queues {
			q.leave(f)
		}
	}()
	var timeUp <-chan time.Time
	for f.try(queues, watcher); f.records == 0 && !f.failed && f.request.MaxWait > 0; f.try(queues, watcher) {
		if timeUp == nil {
			timeUp = time.After(f.request.MaxWait)
		}
		var retry <-chan time.Time
		if f.retryIn >= 0 {
			retry = time.After(f.retryIn)
		}
		select {
		case <-f.wake:
		case <-watcher.Woken():
		case <-retry:
		case <-timeUp:
			return
		case <-closed:
			return
		case <-ctx.Done():
			return
		}
	}
}

// try acquires from each queue at which the fetch is the first waiter.
func (f *fetch) try(queues []*queue, watcher *storage.Watcher) {
	watcher.Reset() // or a download that has ended would wake it again and again
	f.settings, f.retryIn = f.c.topics.Group(f.request.Group), -1
	for _, q := range queues {
		if f.records >= f.request.MaxRecords || f.records > 0 && f.bytes >= f.request.MaxBytes {
			return
		}
		if !q.isHead(f) {
			continue
		}
		bounds := q.log.Bounds()
		if err := f.acquire(q, bounds); err != nil {
			f.result(q.Partition).Err, f.failed = err, true
		}
		if f.records == 0 {
			watcher.Watch(q.log, bounds.End)
		}
	}
}

func (q *queue) join(f *fetch) {
	q.mu.LockDuringWrite()
	defer q.mu.Unlock()
	q.waiters = append(q.waiters, f)
}

func (q *queue) isHead(f *fetch) bool {
	q.mu.LockDuringWrite()
	defer q.mu.Unlock()
	return q.waiters[0] == f
}

func (q *queue) leave(f *fetch) {
	q.mu.LockDuringWrite()
	defer q.mu.Unlock()
	i := slices.Index(q.waiters, f)
	q.waiters = slices.Delete(q.waiters, i, i+1)
	if i == 0 {
		q.wakeHead()
	}
}

// wakeHead needs the lock.
func (q *queue) wakeHead() {
	if len(q.waiters) > 0 {
		notify(q.waiters[0].wake)
	}
}
