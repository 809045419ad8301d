package writer

import "testing"

// A busy broker gets there within a month, and an int has 32 bits on some machines.
func TestCommitsAreTimedPast32Bits(t *testing.T) {
	var w Writer
	for _, seq := range []Seq{1<<31 + 1, 1<<32 + 2} {
		c := &commit{seq: seq}
		w.meters.submitted(c)
		w.meters.finished(c)
		w.durable.Store(uint64(seq))
		if submitted, durable, known := w.CommitTimes(seq); !known || submitted == 0 || durable < submitted {
			t.Errorf("commit %d: got %d, %d and %v", seq, submitted, durable, known)
		}
	}
}
