package window

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

// Kafka's types of acknowledgement.
const (
	Gap int8 = iota
	Accept
	Release
	Reject
	Renew
)

// An Ack has one type for all of its offsets, or one for each.
type Ack struct {
	First, Last int64
	Types       []int8
}

// everything is the highest offset that edit accepts, for an edit of the whole window.
const everything = math.MaxInt64 - 1

var errNotAcquired = protocol.Errorf(kerr.InvalidRecordState,
	"The offset cannot be acknowledged. The offset is not acquired.")

// Acknowledge applies a member's acknowledgements, which are in order. After
// an error the window must be dropped, so call it on a clone.
func (w *Window) Acknowledge(now time.Time, p Policy, member string, acks []Ack) error {
	start := w.Start()
	for _, ack := range acks {
		if err := w.checkHeld(member, ack, start); err != nil {
			return err
		}
		for first := ack.First; first <= ack.Last; {
			kind, last := ack.Types[0], ack.Last
			if len(ack.Types) > 1 {
				kind, last = ack.Types[first-ack.First], first
				for last < ack.Last && ack.Types[last+1-ack.First] == kind {
					last++
				}
			}
			if kind == Renew && !p.Renewable {
				return protocol.Errorf(kerr.InvalidRecordState,
					"Renewing acquisition locks is not enabled for the group.")
			}
			w.edit(first, last, func(s *Span) bool { return w.settle(now, p, s, kind) })
			first = last + 1
		}
	}
	return nil
}

// checkHeld refuses an ack unless the member holds all of its records. As in Kafka, records below the start offset
// need not exist.
func (w *Window) checkHeld(member string, ack Ack, start int64) error {
	at := ack.First
	for _, s := range w.spans[w.search(at):] {
		if s.First > ack.Last {
			break
		}
		if s.First > max(at, start) || s.member == "" {
			return errNotAcquired
		}
		if s.member != member {
			return protocol.Errorf(kerr.InvalidRecordState, "Member is not the owner of offset")
		}
		at = s.Last + 1
	}
	switch {
	case max(at, start) > ack.Last:
		return nil
	case ack.Last < w.Next:
		return errNotAcquired
	case start == w.Next:
		return protocol.Errorf(kerr.InvalidRecordState,
			"Batch record not found. The request batch offsets are not found in the cache.")
	}
	return protocol.Errorf(kerr.InvalidRequest,
		"Batch record not found. The last offset in request is past acquired records.")
}

func (w *Window) settle(now time.Time, p Policy, s *Span, kind int8) (keep bool) {
	switch kind {
	case Accept:
		w.Totals.Accepted += s.len()
	case Release:
		w.Totals.Released += s.len()
		return w.retry(now, p, s)
	case Reject:
		return w.markDead(s, Rejected, p)
	case Renew:
		s.until = now.Add(p.LockDuration)
		return true
	}
	return false
}

// retry ends an attempt that has failed.
func (w *Window) retry(now time.Time, p Policy, s *Span) (keep bool) {
	if s.Deliveries >= p.DeliveryLimit {
		return w.markDead(s, Exhausted, p)
	}
	s.member, s.until = "", p.retryAt(now, s.Deliveries)
	return true
}

// retryAt doubles the back-off with each delivery. It is the zero time for none.
func (p Policy) retryAt(now time.Time, deliveries int16) time.Time {
	if p.Backoff == 0 || deliveries == 0 {
		return time.Time{}
	}
	wait, most := p.Backoff, max(p.MaxBackoff, p.Backoff)
	for ; deliveries > 1 && wait < most; deliveries-- {
		wait *= 2
	}
	return now.Add(min(wait, most))
}

func (w *Window) markDead(s *Span, cause Cause, p Policy) (keep bool) {
	switch cause {
	case Rejected:
		w.Totals.Rejected += s.len()
	case Exhausted:
		w.Totals.Exhausted += s.len()
	case Expired:
		w.Totals.Expired += s.len()
	}
	s.Cause, s.member, s.until = cause, "", time.Time{}
	return p.DeadLetters
}

// Abandon releases all that a member holds, and reports whether there was any.
func (w *Window) Abandon(now time.Time, p Policy, member string) (changed bool) {
	w.edit(0, everything, func(s *Span) bool {
		if s.member != member {
			return true
		}
		changed = true
		return w.settle(now, p, s, Release)
	})
	return changed
}

// Tick ends the locks and back-offs whose time has come.
func (w *Window) Tick(now time.Time, p Policy) {
	w.edit(0, everything, func(s *Span) bool {
		switch {
		case s.until.IsZero() || now.Before(s.until):
		case s.member == "":
			s.until = time.Time{}
		default:
			w.Totals.TimedOut += s.len()
			return w.retry(now, p, s)
		}
		return true
	})
}

// Dead returns the dead spans.
func (w *Window) Dead() (dead []Span) {
	for _, s := range w.spans {
		if s.Cause != alive {
			dead = append(dead, s)
		}
	}
	return dead
}

// FinishDead finishes the dead records within first..last.
func (w *Window) FinishDead(first, last int64) {
	w.edit(first, last, func(s *Span) bool { return s.Cause == alive })
}

// Trim follows the log's start offset, and returns how many records that cost.
// Members may still acknowledge what they hold, and copies do not need the log.
func (w *Window) Trim(start int64) (lost int64) {
	w.edit(0, start-1, func(s *Span) bool {
		if s.Copy.IsSet() || s.member != "" || s.Cause != alive {
			return true
		}
		lost += s.len()
		return false
	})
	if start > w.Next {
		copied := min(w.ahead, min(start, w.IndexedTo)-w.Next)
		lost += start - w.Next - copied
		w.ahead -= copied
		w.advance(start)
	}
	w.Totals.Lost += lost
	return lost
}

// A DelayScan is the result of reading the offsets From..To-1, and copying their delayed records to the index.
type DelayScan struct {
	From, To int64
	Delayed  int64
	// The offsets below Clear hold only delayed records, DelayedBelowClear of them, so none need be offered.
	Clear, DelayedBelowClear int64
}

// ApplyScan advances IndexedTo, and also Next if the scan found only delayed records there.
func (w *Window) ApplyScan(s DelayScan) {
	w.IndexedTo, w.ahead = max(w.IndexedTo, s.To), w.ahead+s.Delayed
	if w.Next >= s.From && w.Next < s.Clear {
		w.Next, w.ahead = s.Clear, w.ahead-s.DelayedBelowClear
	}
	w.advance(w.Next)
}

// CopyRoom is how many more delayed records may enter. They have an allowance
// of their own, so that a backlog of others does not make them late.
func (w *Window) CopyRoom(p Policy) int64 {
	c := w.Count()
	if c.Dead > 0 && len(w.Dead()) >= maxDeadSpans {
		return 0
	}
	return p.MaxLocks - c.Copies
}

// Admit makes a delayed record available.
func (w *Window) Admit(offset int64, at Copy) {
	if i := w.search(offset); i == len(w.spans) || w.spans[i].First > offset {
		w.admitted++
		w.insert(Span{First: offset, Last: offset, State: State{Copy: at, rank: w.admitted}})
	}
}
