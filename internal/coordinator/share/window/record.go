package window

import (
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
)

// AppendTo appends what a restart keeps, all as varints:
//
//	next indexed ahead spanCount { gap length deliveries cause level [copyOffset] }...
//
// A gap counts from the end of the span before. Locks are not kept, and an
// attempt in progress does not count, so that power cuts use up no attempts.
func (w *Window) AppendTo(dst []byte) []byte {
	stored := w.Clone()
	stored.edit(0, everything, func(s *Span) bool {
		if s.member != "" {
			s.Deliveries--
		}
		s.member, s.until = "", time.Time{}
		return true
	})
	for _, n := range []int64{w.Next, w.IndexedTo, w.ahead, int64(len(stored.spans))} {
		dst = kbin.AppendVarlong(dst, n)
	}
	var end int64
	for _, s := range stored.spans {
		for _, n := range []int64{s.First - end, s.len(), int64(s.Deliveries), int64(s.Cause), int64(s.Copy.Level)} {
			dst = kbin.AppendVarlong(dst, n)
		}
		end = s.Last + 1
		if s.Copy.IsSet() {
			dst = kbin.AppendVarlong(dst, s.Copy.Offset)
		}
	}
	return dst
}

// Read is the reverse of AppendTo. The caller checks the reader.
func Read(in *kbin.Reader) Window {
	w := Window{Next: in.Varlong(), IndexedTo: in.Varlong(), ahead: in.Varlong()}
	var end int64
	for n := in.Varlong(); n > 0 && in.Ok(); n-- {
		s := Span{First: end + in.Varlong()}
		end = s.First + in.Varlong()
		s.Last, s.Deliveries, s.Cause, s.Copy.Level =
			end-1, int16(in.Varlong()), Cause(in.Varlong()), uint8(in.Varlong())
		if s.Copy.IsSet() {
			s.Copy.Offset = in.Varlong()
		}
		w.spans = append(w.spans, s)
	}
	return w
}

// AppendPacked is AppendTo, but takes one varint for a window that is only a position. Any other follows a -1.
func (w *Window) AppendPacked(dst []byte) []byte {
	if len(w.spans) == 0 && w.IndexedTo == w.Next && w.ahead == 0 {
		return kbin.AppendVarlong(dst, w.Next)
	}
	return w.AppendTo(kbin.AppendVarlong(dst, -1))
}

// ReadPacked is the reverse of AppendPacked. The caller checks the reader.
func ReadPacked(in *kbin.Reader) Window {
	if next := in.Varlong(); next >= 0 {
		return New(next)
	}
	return Read(in)
}

// Resume ends recovery. Back-offs begin again, so that they do not depend on the wall clock.
func (w *Window) Resume(now time.Time, p Policy) {
	for i := range w.spans {
		if s := &w.spans[i]; s.Cause == alive {
			s.until = p.retryAt(now, s.Deliveries)
		}
	}
}
