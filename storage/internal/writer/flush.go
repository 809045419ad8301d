package writer

import (
	"context"
	"errors"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/reserve"
	"skerry/storage/internal/wake"
	"sync"
)

// checkpointer moves records from the tails to their files, and takes checkpoints. One goroutine at a time does
// its work: recovery, then the flusher, and last Stop.
type checkpointer struct {
	w      *Writer
	series *checkpoint.Series
	wake   wake.Signal
	cancel context.CancelFunc
	ended  sync.WaitGroup
	// booted means that this start's first checkpoint is done. Only the goroutine at work uses it.
	booted bool
	// outdated has the identity files that still name an earlier format. Only the goroutine at work uses it.
	outdated []string

	requested   bool
	pagesWanted int
	// lastFlushed is the index, among the changed segments, of the one that was last written back.
	lastFlushed int
	// captureWanted has the next commit that is sealed set captured.
	captureWanted bool
	captured      *captured
	// unfinished is a capture that the disk had no room for.
	unfinished *captured
	// covered is the last commit that a published checkpoint covers.
	covered  Seq
	resident residentTails
}

// start runs the flusher, which writes durable blocks from the tails to their files, and takes the checkpoints.
// Commits write to those files too, when an append is large enough to bypass the journal.
func (cp *checkpointer) start() {
	var ctx context.Context
	ctx, cp.cancel = context.WithCancel(context.Background())
	cp.ended.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-cp.wake:
			}
			if err := cp.flush(); err != nil {
				cp.w.fail(err)
			}
		}
	})
}

// stop is called without the lock.
func (cp *checkpointer) stop() {
	cp.cancel()
	cp.ended.Wait()
}

// request has the flusher take a checkpoint now.
func (cp *checkpointer) request() {
	cp.requested = true
	cp.wake.Send()
}

// requestPages has the flusher free so many pages of the tail pool.
func (cp *checkpointer) requestPages(pages int) {
	cp.pagesWanted = max(cp.pagesWanted, pages)
	cp.wake.Send()
}

// RequestCheckpoint has a checkpoint taken now, which lets obsolete files go.
func (w *Writer) RequestCheckpoint() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkpointer.request()
}

// due waits longer when many segments have changed, since each then costs a write of its own, and its partial
// block a second place in the journal.
func (cp *checkpointer) due() bool {
	const blocksPerSegment = 4
	w := cp.w
	allowance := min(int64(len(w.changes.segments))*blocksPerSegment*w.Dir.BlockBytes(), 2*w.Limits.CheckpointBytes)
	return cp.requested || w.changes.bytes >= w.Limits.CheckpointBytes+allowance
}

// flushDue lets tails fill most of the pool first, which makes their writes large. With the reserve spent, the
// flusher tries only at each tick.
func (cp *checkpointer) flushDue() bool {
	pool := cp.w.Dir.Pool
	return !cp.w.reserveSpent && (cp.due() || pool.Held() > pool.Pages()*14/16)
}

// flush makes room in the tail pool and in the journal. It takes the lock itself.
func (cp *checkpointer) flush() (err error) {
	w, pool := cp.w, cp.w.Dir.Pool
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.progress.Broadcast()
	if w.failure != nil {
		return nil
	}
	defer func() { err = cp.noteOutcome(err) }()
	if !cp.due() && !w.reserveSpent {
		enough := pool.Pages() - cp.pagesWanted
		cp.pagesWanted = 0
		goal := min(pool.Pages()*13/16, enough)
		wrote, err := cp.writeBack(goal)
		if err != nil || wrote || pool.Held() <= enough {
			return err
		}
		pool.EvictPartialBlocks(goal)
		if pool.Held() <= enough {
			return nil
		}
		// What is left is partial blocks that only a checkpoint may write.
	}
	return w.unlocked(func() error {
		err := cp.take(false)
		if err == nil && w.Dir.Reserve.Lacking() > 0 {
			_ = w.Dir.Reserve.Hold() // Another program might take the space that the checkpoint has freed.
		}
		return err
	})
}

// noteOutcome is told how a flush went, and returns its error unless the flush may be tried again.
//
// The reserve is of no use when another program takes each block that it gives up, or has gone past the share of
// the volume that only root may use.
func (cp *checkpointer) noteOutcome(err error) error {
	w, spent := cp.w, errors.Is(err, reserve.ErrSpent)
	switch {
	case spent && !w.reserveSpent:
		w.Dir.Logger.Error("the disk is full and the reserve is spent; nothing is lost, and checkpoints wait for room",
			"error", err)
	case err == nil && w.reserveSpent:
		w.Dir.Logger.Info("checkpoints have room again")
		w.noCheckpointYet = false
		w.Space.Wake.Send()
	}
	w.reserveSpent = spent
	if spent {
		return nil
	}
	return err
}

// writeBack writes whole, durable blocks, a segment at a time in rotation, until the pool holds no more than
// goal pages. It releases the lock meanwhile.
func (cp *checkpointer) writeBack(goal int) (wrote bool, err error) {
	w := cp.w
	out := tailWriter{w: w}
	for range w.changes.segments {
		if w.Dir.Pool.Held()-len(out.pins) <= goal || cp.due() {
			break
		}
		cp.lastFlushed = (cp.lastFlushed + 1) % len(w.changes.segments)
		if seg := w.changes.segments[cp.lastFlushed]; seg.TryRetain() {
			out.addBlocks(seg, seg.Durable)
			seg.Release()
		}
	}
	err = out.finish()
	return out.wrote, err
}

// YieldTails gives so many bytes of the tail pool back to the kernel, in place of what it was last told.
func (w *Writer) YieldTails(ctx context.Context, bytes int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	pool := w.Dir.Pool
	pages, step := int(bytes/w.Dir.BlockBytes()), pool.Pages()/16
	// The flusher frees a step in each round, and producers may take some of that.
	const rounds = 64
	for round := 0; !pool.SetAside(pages) && round < rounds && w.failure == nil && ctx.Err() == nil; round++ {
		w.checkpointer.requestPages(step)
		w.commits.hurryAndWait()
	}
}
