package reader

import (
	"maps"
	"sync"
	"time"

	"skerry/storage"
)

const (
	errandBytes = 4 << 20
	// errandOverhead also bounds their number.
	errandOverhead = 16 << 10
	// A result outlives its first use, as a fetch that waits for its next read starts over.
	resultLease  = 30 * time.Second
	failureLease = time.Second
	// A reader that finds no room is woken every retryInterval. Once it has kept asking for abandonedAfter, a result
	// that nobody has collected in that time gives way. Its own results would have been collected by then.
	retryInterval  = 100 * time.Millisecond
	abandonedAfter = 300 * time.Millisecond
)

// errands do in the background those reads of a fetch that take several steps:
// through pages, or over more than the cache holds at once for one reader,
// as the many small extents of a quiet partition are.
type errands struct {
	running sync.WaitGroup

	mu      sync.Mutex
	all     map[request]*errand
	bytes   int64
	crowded map[storage.Waker]struct{} // those who found no room
	closed  bool
	// Readers have found no room from firstRefusal to lastRefusal, with no long pause.
	firstRefusal, lastRefusal time.Time
	retry                     *time.Timer // It is nil unless it is running.
}

type errand struct {
	waiting map[storage.Waker]struct{} // nil once it has ended
	data    []byte
	err     error
	ended   time.Time
	used    time.Time // when it was last collected
	expiry  *time.Timer
}

// collect reports whether there is an errand for the request, and then its outcome.
func (es *errands) collect(want request, buf []byte, waker storage.Waker) (known bool, err error) {
	es.mu.Lock()
	defer es.mu.Unlock()
	switch e := es.all[want]; {
	case e == nil:
		return false, nil
	case e.waiting != nil:
		e.waiting[waker] = struct{}{}
		return true, storage.ErrPending
	default:
		e.used = time.Now()
		copy(buf, e.data)
		return true, e.err
	}
}

// start runs read unless there is no room, and wakes the waker when it is worth asking again.
func (es *errands) start(want request, waker storage.Waker, read func([]byte) error) error {
	es.mu.Lock()
	defer es.mu.Unlock()
	if es.all == nil {
		es.all, es.crowded = map[request]*errand{}, map[storage.Waker]struct{}{}
	}
	if es.closed || es.all[want] != nil || !es.makeRoom(want.size+errandOverhead) {
		es.refuse(waker)
		return storage.ErrPending
	}
	e := &errand{waiting: map[storage.Waker]struct{}{waker: {}}}
	es.all[want], es.bytes = e, es.bytes+want.size+errandOverhead
	es.running.Go(func() {
		data := make([]byte, want.size)
		es.finish(want, e, data, read(data))
	})
	return storage.ErrPending
}

func (es *errands) refuse(waker storage.Waker) {
	if !es.contended() {
		es.firstRefusal = time.Now()
	}
	es.lastRefusal, es.crowded[waker] = time.Now(), struct{}{}
	if es.retry == nil && !es.closed {
		es.retry = time.AfterFunc(retryInterval, es.wakeCrowded)
	}
}

func (es *errands) contended() bool { return time.Since(es.lastRefusal) < abandonedAfter }

func (es *errands) wakeCrowded() {
	es.mu.Lock()
	woken := es.crowded
	es.crowded, es.retry = map[storage.Waker]struct{}{}, nil
	es.mu.Unlock()
	for w := range woken {
		w.Wake()
	}
}

// mayGo reports whether a result has been collected, or its reader seems to have left.
func (es *errands) mayGo(e *errand) bool {
	return !e.used.IsZero() ||
		e.waiting == nil && es.contended() && min(time.Since(e.ended), time.Since(es.firstRefusal)) >= abandonedAfter
}

// makeRoom drops abandoned results, and those that were collected longest ago. One errand may be of any size.
func (es *errands) makeRoom(bytes int64) bool {
	for len(es.all) > 0 && es.bytes+bytes > errandBytes {
		var oldest *errand
		var victim request
		for want, e := range es.all {
			if es.mayGo(e) && (oldest == nil || e.used.Before(oldest.used)) {
				oldest, victim = e, want
			}
		}
		if oldest == nil {
			return false
		}
		es.remove(victim, oldest)
	}
	return true
}

func (es *errands) finish(want request, e *errand, data []byte, err error) {
	lease := resultLease
	if err != nil {
		lease = failureLease
	}
	es.mu.Lock()
	woken := e.waiting
	maps.Copy(woken, es.crowded)
	clear(es.crowded)
	e.waiting, e.data, e.err, e.ended = nil, data, err, time.Now()
	e.expiry = time.AfterFunc(lease, func() {
		es.mu.Lock()
		defer es.mu.Unlock()
		es.remove(want, e)
	})
	es.mu.Unlock()
	for w := range woken {
		w.Wake()
	}
}

func (es *errands) remove(want request, e *errand) {
	if es.all[want] == e {
		e.expiry.Stop()
		delete(es.all, want)
		es.bytes -= want.size + errandOverhead
	}
}

// forget drops the results from a segment.
func (es *errands) forget(id storage.SegmentID) {
	es.mu.Lock()
	defer es.mu.Unlock()
	for want, e := range es.all {
		if want.file.Segment == id && e.waiting == nil {
			es.remove(want, e)
		}
	}
}

// spawn runs other work that close has to wait for.
func (es *errands) spawn(work func()) (started bool) {
	es.mu.Lock()
	defer es.mu.Unlock()
	if !es.closed {
		es.running.Go(work)
	}
	return !es.closed
}

func (es *errands) close() {
	es.mu.Lock()
	es.closed = true
	if es.retry != nil {
		es.retry.Stop()
	}
	es.mu.Unlock()
	es.running.Wait()
	es.wakeCrowded()
	es.mu.Lock()
	defer es.mu.Unlock()
	for want, e := range es.all {
		if e.waiting == nil {
			es.remove(want, e)
		}
	}
}
