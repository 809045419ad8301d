package storage

import (
	"testing"
	"testing/synctest"
	"time"

	"skerry/internal/testkit/memdisk"
	"skerry/storage/internal/writer"
)

func TestAWaitingReaderStartsTheCommitOfAnAsyncLog(t *testing.T) {
	for name, c := range map[string]struct {
		before, after, other bool
		commitDelay, want    time.Duration
	}{
		"no reader":                 {want: writer.AsyncWindow},
		"a reader of another log":   {other: true, want: writer.AsyncWindow},
		"a reader that waits":       {before: true},
		"a reader that comes later": {after: true},
		"a commit delay":            {before: true, commitDelay: 50 * time.Millisecond, want: 50 * time.Millisecond},
		"a long commit delay":       {before: true, commitDelay: time.Minute, want: writer.AsyncWindow},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := open(t, roomy(memdisk.New(1)))
				l := create(t, s, LogConfig{Async: true})
				other := create(t, s, LogConfig{Async: true})
				w := s.NewWatcher()
				write(t, l, sizedBatch(1))
				s.Tune(Tuning{CommitDelay: c.commitDelay})
				if c.before {
					w.Watch(l, 1)
				}
				if c.other {
					w.Watch(other, 0)
				}
				began := time.Now()
				must(l.Append(sizedBatch(1), 1000))
				s.CommitLater()
				if c.after {
					w.Watch(l, 1)
				}
				for synctest.Wait(); l.Bounds().End < 2; synctest.Wait() {
					time.Sleep(10 * time.Millisecond)
				}
				if took := time.Since(began); took != c.want {
					t.Errorf("the record showed after %v of simulated time, want %v", took, c.want)
				}
			})
		})
	}
}
