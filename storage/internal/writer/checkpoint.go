package writer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/index"
	"skerry/storage/internal/reserve"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/transactions"
	"slices"
)

// capture is the store as of one commit, while its checkpoint is being written.
type capture struct {
	state   storeState
	records []checkpoint.Record
	// segments are retained, and so are those of the copies.
	segments []capturedSegment
	copies   []dueCopy
}

type capturedSegment struct {
	segment        *segment.Segment
	index          index.Index
	aborts         transactions.Aborts
	sealed, linked bool
}

// capture sets captured. Nothing may be pending, so that the state in memory is that of the last commit.
func (cp *checkpointer) capture() {
	w := cp.w
	c := &capture{
		state: storeState{
			journal: w.journal.Head(), crashed: w.crashed || w.owesEpochs, deletions: slices.Clone(w.Deletions.list),
			note: w.uploadNote, clock: w.Dir.Clock.Save(), ledger: w.Damage.Ledger(), scrub: w.Damage.ScrubPosition(),
			departed: w.Producers.departed.Clone(),
		},
		segments: make([]capturedSegment, 0, len(w.changes.segments)),
		copies:   dueCopies(&w.Logs),
		records:  w.changes.records(),
	}
	for _, seg := range w.changes.segments {
		seg.Writes.Changed = false
		if seg.TryRetain() {
			seg.Writes.Claimed = seg.Size()
			c.segments = append(c.segments, capturedSegment{seg, seg.Index, seg.Aborts, seg.Sealed, seg.Writes.Linked})
		}
	}
	w.changes = changes{w: w}
	cp.captured, cp.captureWanted, cp.requested, cp.pagesWanted, cp.lastFlushed = c, false, false, 0, 0
}

// take puts everything so far into the segments' files, and then frees the journal. A clean checkpoint is the
// last. Take and the methods down to published are called without the lock.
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
	c.state.clean = clean
	return cp.complete(c)
}

func (cp *checkpointer) awaitCapture() (*capture, error) {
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
func (cp *checkpointer) complete(c *capture) error {
	w := cp.w
	// A partial block may be rewritten only once its old bytes are durable in the journal.
	err := w.Wait(context.Background(), Seq(c.state.journal.Seq))
	if err == nil {
		err = cp.writeTails(c)
	}
	if err == nil {
		err = cp.publish(c)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if errors.Is(err, reserve.ErrSpent) {
		cp.unfinished = c
		return fmt.Errorf("checkpoint: %w", err)
	}
	cp.unfinished = nil
	for _, captured := range c.segments {
		captured.segment.Release()
	}
	for _, due := range c.copies {
		due.end(&w.allocator)
	}
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	cp.published(c)
	return nil
}

func (cp *checkpointer) writeTails(c *capture) error {
	w := cp.w
	partial, err := memory.Map(int(flushWrites * w.Dir.BlockBytes()))
	if err != nil {
		return err
	}
	defer partial.Unmap()
	w.mu.Lock()
	defer w.mu.Unlock()
	out := tailWriter{w: w, partial: partial}
	for _, captured := range c.segments {
		out.addBlocks(captured.segment, captured.index.End().Position)
		out.addPartialBlock(captured.segment, captured.index.End().Position)
	}
	return out.finish()
}

// publish completes and syncs the files, and only then writes the checkpoint that relies on them.
func (cp *checkpointer) publish(c *capture) error {
	dir, dirs := cp.w.Dir, map[string]bool{}
	names := extendCopies(c.copies, dirs)
	for _, cs := range c.segments {
		if err := retryForDescriptors(dir, cs.completeFiles); err != nil {
			return err
		}
		seg := cs.segment
		names = append(names, seg.Name)
		indexed, aborted := cs.index.Due(cs.sealed) > 0, cs.aborts.Due(cs.sealed) > 0
		if indexed {
			names = append(names, seg.IndexName())
		}
		if aborted {
			names = append(names, seg.AbortsName())
		}
		if !cs.linked || indexed && cs.index.StoredBytes() == 0 || aborted && cs.aborts.StoredEnd() == 0 {
			dirs[seg.Log.ID.Dir()], dirs[segment.LogsDir] = true, true
		}
	}
	names = append(names, slices.Sorted(maps.Keys(dirs))...)
	if err := retryForDescriptors(dir, func() error { return dir.FS.Sync(names...) }); err != nil {
		return err
	}
	return retryForDescriptors(dir, func() error {
		return dir.Reserve.Guard(true, func() error {
			return cp.series.Publish(checkpoint.Checkpoint{Store: c.state.encode(), Records: c.records})
		})
	})
}

// completeFiles cuts a sealed segment to size, and stores the index entries that are due.
func (cs capturedSegment) completeFiles() error {
	seg, dir := cs.segment, cs.segment.Log.Dir
	if cs.sealed {
		file, err := dir.Files.Open(seg.Name, segment.WriteDirect)
		if errors.Is(err, fs.ErrNotExist) {
			// A lost file must not stop the store. Its zeros will fail their checksums.
			if err = dir.FS.Mkdir(seg.Log.ID.Dir()); err == nil {
				file, err = dir.Files.Open(seg.Name, segment.WriteDirect|vfs.Create)
			}
		}
		if err != nil {
			return err
		}
		defer file.Release()
		if !seg.Writes.KeepFile {
			// On a copy-on-write filesystem, even this may need room.
			truncate := func() error { return file.Truncate(cs.index.End().Position) }
			if err := dir.Reserve.Guard(true, truncate); err != nil {
				return err
			}
		}
	}
	if err := dir.StoreIndex(seg.IndexName(), &cs.index, cs.index.Due(cs.sealed)); err != nil {
		return err
	}
	return dir.StoreIndex(seg.AbortsName(), &cs.aborts, cs.aborts.Due(cs.sealed))
}

// published frees what a durable checkpoint has made needless. It needs the lock.
func (cp *checkpointer) published(c *capture) {
	w, seq := cp.w, Seq(c.state.journal.Seq)
	for _, cs := range c.segments {
		seg := cs.segment
		seg.Log.Lock()
		seg.Index.Stored(cs.index.Due(cs.sealed))
		seg.Aborts.Stored(cs.aborts.Due(cs.sealed))
		seg.Final = cs.sealed
		seg.Log.Unlock()
		seg.Writes.Linked = true
		cp.resident.add(seg)
		w.allocator.noteSegment(seg)
		if cs.sealed && seg.Log.Config.Internal {
			w.InternalSealed.Send()
		}
	}
	for _, d := range c.state.deletions {
		d.checkpointed = true
		w.Deletions.Due.Send()
	}
	if w.commits.unconfirmed <= seq {
		w.commits.unconfirmed = 0
	}
	w.journal.Free(c.state.journal)
	cp.covered = seq
	w.meters.checkpoints++
	w.progress.Broadcast()
}
