package window

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// maxBatchRecords is the most that a member takes beyond its limit, to finish a batch.
	maxBatchRecords = 16_384
	// maxDeadSpans stops a partition whose dead letters cannot be written from growing for ever.
	maxDeadSpans = 4_000
)

// A Verdict says what to do with records that have been read.
type Verdict uint8

// The verdicts.
const (
	Deliver     Verdict = iota
	Skip                // there is nothing for a consumer: a gap, a marker or an aborted transaction
	Delayed             // they go by way of the index
	PastExpiry          // they have expired
	FilteredOut         // they fail the group's filter
	Damaged             // they, or their copies, are lost
)

// A Range is consecutive offsets with one verdict.
type Range struct {
	First, Last int64
	Verdict     Verdict
}

// Acquired is records that a member has been given.
type Acquired struct {
	First, Last int64
	Deliveries  int16
}

// A Grant gathers what one member acquires from one window in one fetch.
type Grant struct {
	Now    time.Time
	Policy Policy
	Member string
	// Room is how many more records the member wants. Unless Strict, it gets the rest of a batch too.
	Room   int64
	Strict bool
	// NoFresh keeps the window from growing.
	NoFresh bool

	Acquired []Acquired // in order of offset
	// Unindexed is true if a delayed record blocks the grant until it has been copied to the index.
	Unindexed bool

	from  int64 // the response has dealt with all offsets below
	ended bool
	// How many more records may be taken from the current batch: in all, and for the first time.
	batchRoom, freshRoom int64
}

func (g *Grant) isOver() bool { return g.ended || g.Room <= 0 }

// Wanted returns the next offset of the partition itself to read for a grant.
func (w *Window) Wanted(g *Grant) (offset int64, ok bool) {
	if g.isOver() {
		return 0, false
	}
	for _, s := range w.spans[w.search(g.from):] {
		if s.isAvailable() && !s.Copy.IsSet() {
			return max(s.First, g.from), true
		}
	}
	return w.Next, w.Next >= g.from && w.freshRoom(g) > 0
}

// WantedCopies returns the available copies that a grant has room for, in the order in which they came due.
func (w *Window) WantedCopies(g *Grant) (copies []Span) {
	for _, s := range w.spans {
		if s.isAvailable() && s.Copy.IsSet() {
			copies = append(copies, s)
		}
	}
	slices.SortFunc(copies, func(a, b Span) int { return cmp.Compare(a.rank, b.rank) })
	return copies[:min(int64(len(copies)), g.Room)]
}

// freshRoom is how many more records may enter the window.
func (w *Window) freshRoom(g *Grant) int64 {
	room, dead := g.Policy.MaxLocks, 0
	for _, s := range w.spans {
		if s.Cause == alive {
			room -= s.len()
		} else {
			dead++
		}
	}
	if g.NoFresh || dead >= maxDeadSpans {
		return 0
	}
	return room
}

// Offer takes the ranges of consecutive batches that were read from where
// Wanted said, and reports for each batch it got to whether the member needs it.
func (w *Window) Offer(g *Grant, batches [][]Range) (needed []bool) {
	fresh := w.freshRoom(g)
	for _, ranges := range batches {
		if g.isOver() {
			break
		}
		g.batchRoom, g.freshRoom = g.Room, fresh
		if !g.Strict {
			g.batchRoom = max(g.Room, maxBatchRecords)
			if fresh > 0 {
				g.freshRoom = max(fresh, maxBatchRecords)
			}
		}
		room, freshRoom := g.Room, g.freshRoom
		for _, s := range ranges {
			w.offerAgain(g, s, false)
			w.offerFresh(g, s)
			g.from = s.Last + 1
		}
		fresh -= freshRoom - g.freshRoom
		needed = append(needed, g.Room < room)
	}
	return needed
}

// OfferCopy is Offer for each of WantedCopies, in order of offset.
func (w *Window) OfferCopy(g *Grant, s Range) (needed bool) {
	room := g.Room
	g.batchRoom = room
	if !g.isOver() {
		w.offerAgain(g, s, true)
	}
	return g.Room < room
}

// offerAgain deals with the available records that the window has in a range.
func (w *Window) offerAgain(g *Grant, r Range, copies bool) {
	for at := r.First; !g.ended; {
		i := w.search(at)
		if i == len(w.spans) || w.spans[i].First > r.Last {
			return
		}
		s := w.spans[i]
		first, last := max(s.First, at), min(s.Last, r.Last)
		if s.isAvailable() && s.Copy.IsSet() == copies {
			if r.Verdict == Deliver {
				last = first + min(last-first+1, g.allowance(s.Deliveries)) - 1
			}
			if last < first {
				g.ended = true
				return
			}
			w.edit(first, last, func(s *Span) bool { return w.applyVerdict(g, s, r.Verdict) })
		}
		if at = last + 1; at > r.Last {
			return
		}
	}
}

// allowance is how many records with so many deliveries behind them may be taken now.
// As in Kafka the last attempt is made alone, so that a record which crashes consumers takes no others with it.
func (g *Grant) allowance(deliveries int16) int64 {
	switch {
	case !g.isLastAttempt(deliveries + 1):
		return g.batchRoom
	case len(g.Acquired) == 0:
		return 1
	}
	return 0
}

func (g *Grant) isLastAttempt(delivery int16) bool {
	return g.Policy.DeliveryLimit > 2 && delivery >= g.Policy.DeliveryLimit
}

// offerFresh deals with the part of a range from Next on.
func (w *Window) offerFresh(g *Grant, r Range) {
	if g.ended || w.Next < r.First || w.Next > r.Last {
		return
	}
	most := int64(math.MaxInt64)
	switch r.Verdict {
	case Deliver:
		most = min(g.batchRoom, g.freshRoom)
	case Delayed:
		most = w.IndexedTo - w.Next
	case PastExpiry:
		if g.Policy.DeadLetters {
			most = g.freshRoom
		}
	}
	taken := max(min(r.Last-w.Next+1, most), 0)
	s := Span{First: w.Next, Last: w.Next + taken - 1}
	if r.Verdict == Delayed {
		w.ahead -= taken
	}
	if taken > 0 && w.applyVerdict(g, &s, r.Verdict) {
		w.insert(s)
		g.freshRoom -= taken
	}
	w.advance(s.Last + 1)
	if s.Last < r.Last {
		g.ended, g.Unindexed = true, r.Verdict == Delayed
	}
}

// applyVerdict carries out a verdict on available records, and reports whether they stay in the window.
func (w *Window) applyVerdict(g *Grant, s *Span, verdict Verdict) (keep bool) {
	switch verdict {
	case Deliver:
		s.Deliveries++
		s.member, s.until = g.Member, g.Now.Add(g.Policy.LockDuration)
		w.Totals.Delivered += s.len()
		g.add(*s)
		return true
	case PastExpiry:
		return w.markDead(s, Expired, g.Policy)
	case FilteredOut:
		w.Totals.Filtered += s.len()
	case Damaged:
		w.Totals.Lost += s.len()
	}
	return false
}

func (g *Grant) add(s Span) {
	g.Room -= s.len()
	g.batchRoom -= s.len()
	if g.isLastAttempt(s.Deliveries) {
		g.ended, g.Room = true, 0
	}
	if n := len(g.Acquired); n > 0 && g.Acquired[n-1].Last+1 == s.First && g.Acquired[n-1].Deliveries == s.Deliveries {
		g.Acquired[n-1].Last = s.Last
	} else {
		g.Acquired = append(g.Acquired, Acquired{s.First, s.Last, s.Deliveries})
	}
}
