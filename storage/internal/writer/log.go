package writer

import (
	"cmp"
	"context"
	"maps"
	"skerry/storage/internal/capture"
	"skerry/storage/internal/segment"
	"slices"
	"sync"
)

// Log is a log as the writer has it. The unexported fields are the writer's own, under its lock.
type Log struct {
	// Every append uses these flags, so they share a cache line with the first fields of the embedded log.
	owesEpoch bool // The log is async, and has yet to raise its epoch after a crash.
	changed   bool // The log has changed since the last checkpoint.
	reshaped  bool // That change was more than appends to its active segment.
	uncounted bool // Its size on the disk may have changed since it was counted.
	// countedProducerBytes and countedBytes are what the writer's totals have for the log.
	countedProducerBytes int32

	segment.Log
	// Handle is the value by which the users of package storage know the log. It needs the log's lock.
	Handle any

	saved        *capture.Parts // It is nil unless the checkpoints hold the log in parts.
	unsent       unsentMarks
	countedBytes int64
	name         int64 // It is a hash of what SetName was told, or 0.
}

func (w *Writer) newLog(id segment.LogID) *Log {
	l := new(Log)
	l.Init(w.Dir, id)
	return l
}

// Table is the logs that exist. It has a lock of its own, so that finding a log never waits for the writer.
// The writer changes it under both locks, and so reads its maps directly.
type Table struct {
	mu  sync.Mutex
	all map[segment.LogID]*Log
	// compacted has the logs whose policy is to compact, which are few among many.
	compacted map[segment.LogID]*Log
	// sorted returns the values of all in order, and is nil after a change.
	sorted func() []*Log
}

// Get returns a log, or nil if there is none with that id.
func (t *Table) Get(id segment.LogID) *Log {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.all[id]
}

// Len counts the logs.
func (t *Table) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.all)
}

// All returns the logs in order of id. The caller must not change the slice.
func (t *Table) All() []*Log {
	t.mu.Lock()
	if t.sorted == nil {
		// The sort runs outside the lock, which the writer needs to create or delete a log.
		list := slices.AppendSeq(make([]*Log, 0, len(t.all)), maps.Values(t.all))
		t.sorted = sync.OnceValue(func() []*Log {
			slices.SortFunc(list, byID)
			return list
		})
	}
	sorted := t.sorted
	t.mu.Unlock()
	return sorted()
}

func byID(a, b *Log) int { return cmp.Compare(a.ID, b.ID) }

// Each calls visit for each log that has not been deleted, with that log's lock held.
func (t *Table) Each(visit func(*Log)) {
	for _, l := range t.All() {
		l.Lock()
		if !l.Deleted {
			visit(l)
		}
		l.Unlock()
	}
}

// Compacted returns the logs whose policy is to compact.
func (t *Table) Compacted() []*Log {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.compacted))
}

// put adds a log, or notes its new policy. A deleted log is left out, since its id may be a later mirror's.
func (t *Table) put(l *Log) {
	if l.Deleted {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.all[l.ID] == nil {
		t.all[l.ID], t.sorted = l, nil
	}
	if l.Config.Compact {
		t.compacted[l.ID] = l
	} else {
		delete(t.compacted, l.ID)
	}
}

func (t *Table) remove(id segment.LogID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.all, id)
	delete(t.compacted, id)
	t.sorted = nil
}

// Configure sets a log's policy. After a crash, the first call raises an async log's leader epoch.
func (w *Writer) Configure(l *Log, config segment.Config) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.Mirrored {
		return
	}
	first := !l.Configured
	if config.LocalOnly != l.Config.LocalOnly || config.Internal != l.Config.Internal {
		w.Unsent.noteRewrite(l)
	}
	l.Lock()
	l.Config, l.Configured = w.shareConfig(config), true
	l.Unlock()
	w.Logs.put(l)
	if first && config.Async && w.crashed {
		l.owesEpoch = true
		if w.admitOne(demand{log: l, optional: true}) != nil {
			w.owesEpochs = true
		}
	}
}

func (w *Writer) shareConfig(config segment.Config) *segment.Config {
	if w.lastConfig == nil || *w.lastConfig != config {
		w.lastConfig = new(config)
	}
	return w.lastConfig
}

// FinishConfiguring returns once the epochs that Configure has raised are durable.
func (w *Writer) FinishConfiguring(ctx context.Context) error {
	return w.durably(ctx, func() error {
		w.crashed = false
		return nil
	})
}

// RaiseOwedEpochs does for async logs what Configure could not, because the disk was full.
func (w *Writer) RaiseOwedEpochs() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.owesEpochs || w.noCheckpointYet {
		return nil
	}
	for _, l := range w.Logs.All() {
		if l.owesEpoch {
			if err := w.admitOne(demand{log: l, optional: true}); err != nil {
				return err
			}
		}
	}
	w.owesEpochs = false
	w.commits.startWithin(0)
	return nil
}
