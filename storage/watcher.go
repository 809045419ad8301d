package storage

import "slices"

// Watcher wakes one reader when any of its logs grows or is deleted, or has had a download end.
type Watcher struct {
	store    *Store
	logs     []*Log
	woken    signal
	arrivals uint64 // the store's count at the last Reset
}

// NewWatcher returns a watcher of no logs.
func (s *Store) NewWatcher() *Watcher { return &Watcher{store: s, woken: newSignal()} }

// Woken receives a value after a change.
func (w *Watcher) Woken() <-chan struct{} { return w.woken }

// Watch adds a log. If that has already moved on from the high watermark seen, it wakes at once.
// Records of an async log, whose commit no producer waits for, get theirs started.
func (w *Watcher) Watch(l *Log, seen int64) {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	if !slices.Contains(l.watchers, w) {
		w.logs, l.watchers = append(w.logs, l), append(l.watchers, w)
	}
	if l.highWatermark != seen || l.deleted || l.arrival > w.arrivals {
		w.woken.send()
	}
	if l.config.Async && l.lastSeq == w.store.pendingSeq() {
		w.store.commitForReader()
	}
}

// Reset forgets all logs and any wake-up.
func (w *Watcher) Reset() {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	for _, l := range w.logs {
		l.watchers = slices.DeleteFunc(l.watchers, func(other *Watcher) bool { return other == w })
	}
	clear(w.logs)
	w.logs, w.arrivals = w.logs[:0], w.store.tier.arrivals
	select {
	case <-w.woken:
	default:
	}
}

func (l *Log) wakeWatchers() {
	for _, w := range l.watchers {
		w.woken.send()
	}
}
