package reader

import (
	"maps"
	"sync"
	"time"

	"skerry/storage"
)

const (
	backgroundBytes = 4 << 20
	// readOverhead is charged to each background read, which also bounds their number.
	readOverhead = 16 << 10
	// A result is kept after its first use, because a fetch that has to wait for its next read starts over.
	resultLease  = 30 * time.Second
	failureLease = time.Second
	// A reader that finds no room is woken every retryInterval. Once it has kept asking for abandonedAfter, it may
	// displace a result that nobody has collected in that time. Its own results would have been collected by then.
	retryInterval  = 100 * time.Millisecond
	abandonedAfter = 300 * time.Millisecond
)

// backgroundReads runs the reads that the cache cannot answer at once, so that a fetch never blocks. Such a read must
// load pages first, or spans more blocks than the cache holds for one reader, as the many small extents of a quiet
// partition do.
type backgroundReads struct {
	running sync.WaitGroup

	mu      sync.Mutex
	all     map[request]*backgroundRead
	bytes   int64
	refused map[storage.Waker]struct{} // refused has the readers that found no room.
	closed  bool
	// Readers have found no room from firstRefusal to lastRefusal, with no long pause.
	firstRefusal, lastRefusal time.Time
	retry                     *time.Timer // retry is nil unless it is running.
}

type backgroundRead struct {
	waiting map[storage.Waker]struct{} // waiting is nil once the read has ended.
	data    []byte
	err     error
	ended   time.Time
	used    time.Time // used is when the result was last collected.
	expiry  *time.Timer
}

// collect reports whether the request has a background read, and if so returns its outcome.
func (rs *backgroundReads) collect(want request, buf []byte, waker storage.Waker) (known bool, err error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	switch e := rs.all[want]; {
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
func (rs *backgroundReads) start(want request, waker storage.Waker, read func([]byte) error) error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.all == nil {
		rs.all, rs.refused = map[request]*backgroundRead{}, map[storage.Waker]struct{}{}
	}
	if rs.closed || rs.all[want] != nil || !rs.makeRoom(want.size+readOverhead) {
		rs.refuse(waker)
		return storage.ErrPending
	}
	e := &backgroundRead{waiting: map[storage.Waker]struct{}{waker: {}}}
	rs.all[want], rs.bytes = e, rs.bytes+want.size+readOverhead
	rs.running.Go(func() {
		data := make([]byte, want.size)
		rs.finish(want, e, data, read(data))
	})
	return storage.ErrPending
}

func (rs *backgroundReads) refuse(waker storage.Waker) {
	if !rs.contended() {
		rs.firstRefusal = time.Now()
	}
	rs.lastRefusal, rs.refused[waker] = time.Now(), struct{}{}
	if rs.retry == nil && !rs.closed {
		rs.retry = time.AfterFunc(retryInterval, rs.wakeRefused)
	}
}

func (rs *backgroundReads) contended() bool { return time.Since(rs.lastRefusal) < abandonedAfter }

func (rs *backgroundReads) wakeRefused() {
	rs.mu.Lock()
	woken := rs.refused
	rs.refused, rs.retry = map[storage.Waker]struct{}{}, nil
	rs.mu.Unlock()
	for w := range woken {
		w.Wake()
	}
}

// evictable reports whether a result has been collected, or its reader seems to have left.
func (rs *backgroundReads) evictable(e *backgroundRead) bool {
	return !e.used.IsZero() ||
		e.waiting == nil && rs.contended() && min(time.Since(e.ended), time.Since(rs.firstRefusal)) >= abandonedAfter
}

// makeRoom drops abandoned results, and then the results that were collected longest ago. A single read may exceed the
// budget.
func (rs *backgroundReads) makeRoom(bytes int64) bool {
	for len(rs.all) > 0 && rs.bytes+bytes > backgroundBytes {
		var oldest *backgroundRead
		var victim request
		for want, e := range rs.all {
			if rs.evictable(e) && (oldest == nil || e.used.Before(oldest.used)) {
				oldest, victim = e, want
			}
		}
		if oldest == nil {
			return false
		}
		rs.remove(victim, oldest)
	}
	return true
}

func (rs *backgroundReads) finish(want request, e *backgroundRead, data []byte, err error) {
	lease := resultLease
	if err != nil {
		lease = failureLease
	}
	rs.mu.Lock()
	woken := e.waiting
	maps.Copy(woken, rs.refused)
	clear(rs.refused)
	e.waiting, e.data, e.err, e.ended = nil, data, err, time.Now()
	e.expiry = time.AfterFunc(lease, func() {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		rs.remove(want, e)
	})
	rs.mu.Unlock()
	for w := range woken {
		w.Wake()
	}
}

func (rs *backgroundReads) remove(want request, e *backgroundRead) {
	if rs.all[want] == e {
		e.expiry.Stop()
		delete(rs.all, want)
		rs.bytes -= want.size + readOverhead
	}
}

// forget drops the results from a segment.
func (rs *backgroundReads) forget(id storage.SegmentID) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for want, e := range rs.all {
		if want.file.Segment == id && e.waiting == nil {
			rs.remove(want, e)
		}
	}
}

// spawn runs other background work, for which close waits too.
func (rs *backgroundReads) spawn(work func()) (started bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if !rs.closed {
		rs.running.Go(work)
	}
	return !rs.closed
}

func (rs *backgroundReads) close() {
	rs.mu.Lock()
	rs.closed = true
	if rs.retry != nil {
		rs.retry.Stop()
	}
	rs.mu.Unlock()
	rs.running.Wait()
	rs.wakeRefused()
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for want, e := range rs.all {
		if e.waiting == nil {
			rs.remove(want, e)
		}
	}
}
