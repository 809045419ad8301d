package writer

import (
	"context"
	"errors"
	"fmt"
	"skerry/internal/base/memory"
	"skerry/storage/internal/capture"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/reserve"
	"skerry/storage/internal/segment"
	"slices"
)

// captured is a capture while its checkpoint is being written.
type captured struct {
	capture.Capture
	// deletions are those that the checkpoint covers.
	deletions []*Deletion
}

// capture sets captured. Nothing may be pending, so that the state in memory is that of the last commit.
func (cp *checkpointer) capture() {
	w := cp.w
	c := &captured{deletions: slices.Clone(w.Deletions.list)}
	c.Store = capture.Store{
		Journal: w.journal.Head(), Crashed: w.crashed || w.owesEpochs, Note: w.uploadNote, Clock: w.Dir.Clock.Save(),
		Ledger: w.Damage.Ledger(), Scrub: w.Damage.ScrubPosition(), Departed: w.Producers.departed.Clone(),
	}
	for _, d := range c.deletions {
		c.Store.Obsolete = append(c.Store.Obsolete, d.Files)
	}
	if catalog := w.Logs.all[segment.CatalogLog]; catalog != nil {
		c.AddCopies(&catalog.Log)
	}
	for id, l := range w.Logs.compacted {
		if l.HasCopies() && id != segment.CatalogLog {
			c.AddCopies(&l.Log)
		}
	}
	c.Records, c.Segments = w.changes.records(), make([]capture.Segment, 0, len(w.changes.segments))
	for _, seg := range w.changes.segments {
		seg.Writes.Changed = false
		c.AddSegment(seg)
	}
	w.changes = changes{w: w}
	cp.captured, cp.captureWanted, cp.requested, cp.pagesWanted, cp.lastFlushed = c, false, false, 0, 0
}

// take puts everything so far into the segments' files, and then frees the journal. A clean checkpoint is the
// last. It is called without the lock, and so are the methods below, except for published.
func (cp *checkpointer) take(clean bool) error {
	w, first := cp.w, !cp.booted
	// Nothing is committed before a start's first checkpoint, so whatever has to precede all writes goes here.
	if first {
		if err := cp.upgradeFormat(); err != nil {
			return fmt.Errorf("upgrade %s: %w", identity.File, err)
		}
	}
	if err := cp.write(clean); err != nil {
		return err
	}
	if first {
		if err := w.Dir.Reserve.Guard(true, cp.replaceFlawedFiles); err != nil {
			return err
		}
		cp.booted = true
	}
	if first || clean {
		w.mu.Lock()
		boot, seq := w.journal.Head().Boot, uint64(cp.covered)
		w.mu.Unlock()
		if err := w.Identity.NoteProgress(w.Dir.FS, boot, seq); err != nil {
			w.Dir.Logger.Debug("cannot note the checkpoint's number", "error", err) // The store works without that.
		}
	}
	return nil
}

// upgradeFormat keeps earlier releases, which would misread what this one writes, out of the directory.
// They refuse it if either file names a newer format, and each file is replaced atomically.
func (cp *checkpointer) upgradeFormat() error {
	dir, id := cp.w.Dir, cp.w.Identity
	for _, name := range cp.outdated {
		if err := dir.Reserve.Guard(true, func() error { return id.Publish(dir.FS, name) }); err != nil {
			return err
		}
	}
	if len(cp.outdated) > 0 {
		dir.Logger.Info("upgraded the data directory; earlier releases can no longer open it", "format", id.Format)
		cp.outdated = nil
	}
	return nil
}

func (cp *checkpointer) replaceFlawedFiles() (err error) {
	if id := cp.w.Identity; id.Flawed != "" {
		err = id.Publish(cp.w.Dir.FS, id.Flawed)
	}
	return errors.Join(err, cp.w.journal.Label())
}

func (cp *checkpointer) write(clean bool) error {
	if c := cp.unfinished; c != nil {
		if err := cp.complete(c); err != nil {
			return err
		}
	}
	c, err := cp.awaitCapture()
	if err != nil {
		return err
	}
	c.Store.Clean = clean
	return cp.complete(c)
}

func (cp *checkpointer) awaitCapture() (*captured, error) {
	w := cp.w
	w.mu.Lock()
	defer w.mu.Unlock()
	for cp.captureWanted = true; cp.captureWanted; {
		switch {
		case w.failure != nil:
			cp.captureWanted = false
			return nil, w.failure
		case len(w.commits.pending.steps) == 0:
			cp.capture()
		default:
			w.commits.hurryAndWait() // Sealing the commit takes the capture.
		}
	}
	c := cp.captured
	cp.captured = nil
	return c, nil
}

// complete writes out a capture, or keeps it for later if the disk has no room.
func (cp *checkpointer) complete(c *captured) error {
	w := cp.w
	// A partial block may be rewritten only once its old bytes are durable in the journal.
	err := w.Wait(context.Background(), Seq(c.Store.Journal.Seq))
	if err == nil {
		err = cp.writeTails(c)
	}
	if err == nil {
		err = c.Publish(w.Dir, cp.series)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if errors.Is(err, reserve.ErrSpent) {
		cp.unfinished = c
		return fmt.Errorf("checkpoint: %w", err)
	}
	cp.unfinished = nil
	for _, cs := range c.Segments {
		cs.Segment.Release()
	}
	for _, due := range c.Copies {
		seg := due.Segment
		if due.Reached {
			seg.Log.Lock()
			seg.CopyBytes = due.Size
			seg.Log.Unlock()
			w.allocator.noteSegment(seg)
		}
		seg.Release()
	}
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	cp.published(c)
	return nil
}

func (cp *checkpointer) writeTails(c *captured) error {
	w := cp.w
	partial, err := memory.Map(int(flushWrites * w.Dir.BlockBytes()))
	if err != nil {
		return err
	}
	defer partial.Unmap()
	w.mu.Lock()
	defer w.mu.Unlock()
	out := tailWriter{w: w, partial: partial}
	for _, cs := range c.Segments {
		out.addBlocks(cs.Segment, cs.Index.End().Position)
		out.addPartialBlock(cs.Segment, cs.Index.End().Position)
	}
	return out.finish()
}

// published frees what a durable checkpoint has made needless. It needs the lock.
func (cp *checkpointer) published(c *captured) {
	w, seq := cp.w, Seq(c.Store.Journal.Seq)
	for _, cs := range c.Segments {
		seg := cs.Segment
		seg.Log.Lock()
		seg.Index.Stored(cs.Index.Due(cs.Sealed))
		seg.Aborts.Stored(cs.Aborts.Due(cs.Sealed))
		seg.Final = cs.Sealed
		seg.Log.Unlock()
		seg.Writes.Linked = true
		cp.resident.add(seg)
		w.allocator.noteSegment(seg)
		if cs.Sealed && seg.Log.Config.Internal {
			w.InternalSealed.Send()
		}
	}
	for _, d := range c.deletions {
		d.checkpointed = true
		w.Deletions.Due.Send()
	}
	if w.commits.unconfirmed <= seq {
		w.commits.unconfirmed = 0
	}
	w.journal.Free(c.Store.Journal)
	cp.covered = seq
	w.meters.checkpoints++
	w.progress.Broadcast()
}
