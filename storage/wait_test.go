package storage

import (
	"testing"
	"time"

	"skerry/internal/testkit/memdisk"
)

type channelWaiter chan error

func (w channelWaiter) Committed(err error) { w <- err }

func TestACommitIsAwaitedOnlyUntilItIsDurable(t *testing.T) {
	options := tiny(memdisk.New(1))
	s := open(t, options)
	l := create(t, s, LogConfig{})
	options.CommitDelay = time.Hour // holds the commit back, as a stalled disk would
	s.Tune(options.Tuning)
	var change Change
	change.Append(l, randomBatches(1, 1, 10)[0])
	seq := must(s.Apply(&change))
	outcome := make(channelWaiter, 1)
	s.Commit(seq, outcome)
	if got := s.OldestAwaited(); got != seq {
		t.Errorf("OldestAwaited() = %d while commit %d is held back", got, seq)
	}

	options.CommitDelay = 0
	s.Tune(options.Tuning)
	s.Commit(seq, nil)
	ok(t, <-outcome)
	if got := s.OldestAwaited(); got == seq {
		t.Errorf("commit %d is durable, and still awaited", seq)
	}
}
