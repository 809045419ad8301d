package segment

import (
	"skerry/storage/internal/wake"
	"slices"
)

// watching is the readers that wait for a log. It always needs the log's lock.
type watching struct {
	watchers []wake.Signal
	// lastDownload numbers the last download that ended for the log, among those of all logs.
	lastDownload uint64
}

func (l *Log) ownWatching() *watching {
	if l.watching == nil {
		l.watching = new(watching)
	}
	return l.watching
}

// Watch has a signal sent when the log grows or is deleted, or a download for it ends. It reports whether the
// signal is new to the log, and the number of the log's last download.
func (l *Log) Watch(woken wake.Signal) (added bool, lastDownload uint64) {
	w := l.ownWatching()
	if added = !slices.Contains(w.watchers, woken); added {
		w.watchers = append(w.watchers, woken)
	}
	return added, w.lastDownload
}

// Unwatch undoes Watch.
func (l *Log) Unwatch(woken wake.Signal) {
	l.watching.watchers = slices.DeleteFunc(l.watching.watchers, func(other wake.Signal) bool { return other == woken })
}

// WakeWatchers tells the waiting readers to look again.
func (l *Log) WakeWatchers() {
	if l.watching != nil {
		for _, woken := range l.watching.watchers {
			woken.Send()
		}
	}
}

// Downloads counts the downloads that have ended. A reader notes it before it reads, and compares it with what
// Watch returns, so it cannot miss a download that ends in between.
func (d *Dir) Downloads() uint64 { return d.downloads.Load() }

// Waker returns what the remote tier wakes when a download for the log has ended.
func (l *Log) Waker() Waker { return (*logWaker)(l) }

type logWaker Log

func (w *logWaker) Wake() {
	l := (*Log)(w)
	l.Lock()
	defer l.Unlock()
	l.ownWatching().lastDownload = l.Dir.downloads.Add(1)
	l.WakeWatchers()
}
