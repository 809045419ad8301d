// Package window is the delivery state of one partition for one share group
// (KIP-932). It has no I/O, goroutines or clock, and is not safe for concurrent use.
//
// A window holds only unfinished records. Every offset below Next that it does
// not hold is finished, or is delayed and lies in the index of package delays:
//
//	available ── Offer ──▶ acquired ── accept ──▶ (finished)
//	    ▲                     │ reject, or the last attempt fails
//	    └─ release, timeout ──┤
//	                          ▼
//	                        dead ── FinishDead ──▶ (finished)
package window

import (
	"slices"
	"sort"
	"time"

	"skerry/internal/base/alarm"
)

// Policy is the group's settings that bear on delivery.
type Policy struct {
	LockDuration        time.Duration
	DeliveryLimit       int16
	MaxLocks            int64
	Backoff, MaxBackoff time.Duration
	Renewable           bool
	DeadLetters         bool // whether dead records stay until FinishDead
}

// A Cause is why a record is dead.
type Cause uint8

// The causes are stored by number.
const (
	alive Cause = iota
	Rejected
	Exhausted
	Expired
)

// A Copy is where the index of delays keeps a record. The zero value means in the partition itself.
type Copy struct {
	Level  uint8 // counts from 1
	Offset int64
}

// IsSet reports whether the record is a copy.
func (c Copy) IsSet() bool { return c.Level != 0 }

// A Span is consecutive records in the same state. A copy has one to itself.
type Span struct {
	First, Last int64
	State
}

// State is what the records of a span have in common.
type State struct {
	Deliveries int16
	Cause      Cause
	Copy       Copy

	member string    // who holds the lock
	until  time.Time // when the lock or the back-off ends
	rank   int64     // of a copy, in the order of coming due
}

func (s Span) len() int64         { return s.Last - s.First + 1 }
func (s State) isAvailable() bool { return s.member == "" && s.Cause == alive && s.until.IsZero() }

// Totals count what has become of records. They are not stored.
type Totals struct {
	Delivered, Accepted, Released, TimedOut int64
	Rejected, Exhausted, Expired, Filtered  int64
	DeadLetters                             int64
	// removed from the log, or damaged in the index, before they were finished
	Lost int64
}

// A Window is one share partition. Its zero value starts at offset 0.
type Window struct {
	// Next is the first offset that has never been offered.
	Next int64
	// IndexedTo, at least Next, is the offset below which all delayed records have been copied to the index.
	IndexedTo int64
	// ahead counts the delayed records from Next up to IndexedTo.
	ahead  int64
	Totals Totals

	spans    []Span // in order of offset
	admitted int64  // copies
}

// New returns a window that starts at an offset.
func New(start int64) Window { return Window{Next: start, IndexedTo: start} }

// Clone returns a window that can be changed apart from w.
func (w *Window) Clone() Window {
	clone := *w
	clone.spans = slices.Clone(w.spans)
	return clone
}

// Spans returns the unfinished records. Do not change or keep the slice.
func (w *Window) Spans() []Span { return w.spans }

// Start is Kafka's share-partition start offset: all below it is finished or delayed.
func (w *Window) Start() int64 {
	for _, s := range w.spans {
		if !s.Copy.IsSet() {
			return s.First
		}
	}
	return w.Next
}

// Counts are the records in a window, by state.
type Counts struct {
	Available, InFlight, BackingOff, Dead int64
	Copies                                int64 // among the first three
}

// Count adds up the spans.
func (w *Window) Count() (c Counts) {
	for _, s := range w.spans {
		switch {
		case s.Cause != alive:
			c.Dead += s.len()
			continue
		case s.member != "":
			c.InFlight += s.len()
		case !s.until.IsZero():
			c.BackingOff += s.len()
		default:
			c.Available += s.len()
		}
		if s.Copy.IsSet() {
			c.Copies++
		}
	}
	return c
}

// Unread counts the offsets up to end that have not been offered, and are not known to be delayed.
func (w *Window) Unread(end int64) int64 { return max(end-w.Next-w.ahead, 0) }

// NextDeadline returns when Tick next has work, or the zero time.
func (w *Window) NextDeadline() (next time.Time) {
	for _, s := range w.spans {
		next = alarm.Earlier(next, s.until)
	}
	return next
}

// advance moves Next forward.
func (w *Window) advance(next int64) {
	w.Next = max(w.Next, next)
	w.IndexedTo = max(w.IndexedTo, w.Next)
	w.ahead = min(max(w.ahead, 0), w.IndexedTo-w.Next)
}

// search returns the index of the first span that ends at or after an offset.
func (w *Window) search(offset int64) int {
	return sort.Search(len(w.spans), func(i int) bool { return w.spans[i].Last >= offset })
}

// cut makes sure that no span has both offset-1 and offset, and returns search(offset).
func (w *Window) cut(offset int64) int {
	i := w.search(offset)
	if i == len(w.spans) || w.spans[i].First >= offset {
		return i
	}
	w.spans = slices.Insert(w.spans, i, w.spans[i])
	w.spans[i].Last, w.spans[i+1].First = offset-1, offset
	return i + 1
}

// edit lets change alter each span within first..last, and drops those for which it returns false.
func (w *Window) edit(first, last int64, change func(*Span) (keep bool)) {
	from := w.cut(first)
	to := w.cut(last + 1)
	kept := from
	for i := from; i < to; i++ {
		if change(&w.spans[i]) {
			w.spans[kept] = w.spans[i]
			kept++
		}
	}
	w.spans = slices.Delete(w.spans, kept, to)
	w.join(from-1, kept)
}

// join merges like neighbours among the spans from..to.
func (w *Window) join(from, to int) {
	from, to = max(from, 0), min(to, len(w.spans)-1)
	if from >= to {
		return
	}
	kept := from
	for _, s := range w.spans[from+1 : to+1] {
		if before := &w.spans[kept]; before.Last+1 == s.First && before.State == s.State {
			before.Last = s.Last
		} else {
			kept++
			w.spans[kept] = s
		}
	}
	w.spans = slices.Delete(w.spans, kept+1, to+1)
}

func (w *Window) insert(s Span) {
	i := w.search(s.First)
	w.spans = slices.Insert(w.spans, i, s)
	w.join(i-1, i+1)
}
