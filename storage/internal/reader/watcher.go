package reader

import (
	"skerry/storage/internal/segment"
	"skerry/storage/internal/wake"
)

// Watcher wakes one reader when any of its logs grows or is deleted, or when a download for one of them ends.
type Watcher struct {
	reader *Reader
	logs   []*segment.Log
	woken  wake.Signal
	// downloads is how many downloads had ended at the last Reset.
	downloads uint64
}

// NewWatcher returns a watcher of no logs.
func (r *Reader) NewWatcher() Watcher { return Watcher{reader: r, woken: wake.New()} }

// Woken receives a value after a change.
func (w *Watcher) Woken() <-chan struct{} { return w.woken }

// Watch adds a log. If the log has already moved on from the high watermark seen, the watcher wakes at once.
func (w *Watcher) Watch(l *segment.Log, seen int64) {
	l.Lock()
	defer l.Unlock()
	added, lastDownload := l.Watch(w.woken)
	if added {
		w.logs = append(w.logs, l)
	}
	if l.Visible.High != seen || l.Deleted || lastDownload > w.downloads {
		w.woken.Send()
	}
	if l.Config.Async {
		w.reader.commits.ReaderAwaits(l.LastSeq)
	}
}

// Reset forgets all logs and any wake-up.
func (w *Watcher) Reset() {
	for _, l := range w.logs {
		l.Lock()
		l.Unwatch(w.woken)
		l.Unlock()
	}
	clear(w.logs)
	w.logs, w.downloads = w.logs[:0], w.reader.dir.Downloads()
	select {
	case <-w.woken:
	default:
	}
}
