package writer

// This file lets tests of a whole store take the writer's steps at a moment of their choosing, and look inside it.

// Checkpoint returns once a checkpoint covers everything so far.
func (w *Writer) Checkpoint() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A checkpoint with an earlier capture may be under way.
	for goal := w.meters.checkpoints + 2; w.failure == nil && w.meters.checkpoints < goal; {
		w.checkpointer.request()
		w.progress.Wait()
	}
	return w.failure
}

// HurryCommit starts the pending commit beside those in flight. An empty commit starts only with evenIfEmpty.
func (w *Writer) HurryCommit(evenIfEmpty bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if c := w.commits.pending; evenIfEmpty || len(c.steps) > 0 {
		c.wanted, c.hurried = true, true
		w.commits.startDue()
	}
}

// Internals is the writer's own state at one moment.
type Internals struct {
	JournalOffset int64
	// Covered is the last commit that a checkpoint covers, and Last is the commit with the latest change.
	Covered, Last Seq
	// LogBytes and Producers are the running totals over all logs.
	LogBytes                 int64
	Producers, ResidentTails int
}

// Inspect calls look with the writer's lock held, so look may read any log.
func (w *Writer) Inspect(look func(Internals)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	look(Internals{
		JournalOffset: w.journal.Head().Offset, Covered: w.checkpointer.covered, Last: w.commits.lastSeq(),
		LogBytes: w.allocator.countLogs(), Producers: w.Producers.total, ResidentTails: len(w.checkpointer.resident),
	})
}

// ExpireIf forgets those of a log's producers that stale chooses.
func (ps *Producers) ExpireIf(l *Log, stale func(lastWrite int64) bool) {
	ps.w.Inspect(func(Internals) { ps.expire(l, stale) })
}

// AddNilLog makes any task that looks at all logs panic, until remove is called.
func (w *Writer) AddNilLog() (remove func()) {
	w.Inspect(func(Internals) {
		w.Logs.mu.Lock()
		defer w.Logs.mu.Unlock()
		w.Logs.all[-1], w.Logs.sorted = nil, nil
	})
	return func() { w.Inspect(func(Internals) { w.Logs.remove(-1) }) }
}
