package storage

import (
	"context"
	"fmt"
	"time"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/storage/internal/tail"
)

// The flusher submits this much at a time, so that commits find the disk's queue short.
const (
	flushWrites = 256
	flushBytes  = 4 << 20
)

// runFlusher is the only writer of tails to their files.
func (s *Store) runFlusher(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wakeFlusher:
		}
		if err := s.flush(); err != nil {
			s.fail(err)
		}
	}
}

// flushDue lets tails fill most of the pool first, which makes their writes large.
// A starved store tries only at each tick.
func (s *Store) flushDue() bool {
	return !s.space.starved && (s.checkpointDue() || s.pool.Held() > s.pool.Pages()*14/16)
}

// flush makes room in memory and in the journal. It takes the lock itself.
func (s *Store) flush() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.progress.Broadcast()
	if s.failure != nil {
		return nil
	}
	defer func() { err = s.fed(err) }()
	if !s.checkpointDue() && !s.space.starved {
		pages := s.pool.Pages()
		wanted := s.changes.pagesWanted
		s.changes.pagesWanted = 0
		goal := min(pages*13/16, pages-wanted)
		wrote, err := s.writeBack(goal)
		if err != nil || wrote || s.pool.Held() <= pages-wanted {
			return err
		}
		if s.pool.EvictEdges(goal); s.pool.Held() <= pages-wanted {
			return nil
		}
		// What is left is partial blocks that only a checkpoint may write.
	}
	return s.unlocked(func() error {
		err := s.checkpoint(false)
		if err == nil && s.reserve.Lacking() > 0 {
			_ = s.reserve.Hold() // before a neighbour finds what the checkpoint has freed
		}
		return err
	})
}

// writeBack writes whole, durable blocks, taking each segment in turn, until
// the pool holds no more than goal pages. It releases the lock meanwhile.
func (s *Store) writeBack(goal int) (wrote bool, err error) {
	w := segmentWriter{store: s}
	for range s.changes.segments {
		if s.pool.Held()-len(w.pins) <= goal || s.checkpointDue() {
			break
		}
		s.changes.turn = (s.changes.turn + 1) % len(s.changes.segments)
		if seg := s.changes.segments[s.changes.turn]; !seg.gone() {
			w.addBlocks(seg, seg.durable)
		}
	}
	err = w.finish()
	return w.wrote, err
}

// checkTail must pass before the tail's bytes from..to go to the segment's file or to the journal.
func (seg *segment) checkTail(from, to int64) error {
	if err := seg.tail.Check(from, to); err != nil {
		return fmt.Errorf("%s: %w", seg.name, err)
	}
	return nil
}

// segmentWriter gathers writes from tails to files. Its methods release the
// lock while they do I/O. After an error they do nothing, and finish returns it.
type segmentWriter struct {
	store  *Store
	writes []segmentWrite
	pins   tail.Pins
	bytes  int64
	wrote  bool
	err    error

	edges     memory.Region // room for flushWrites padded copies of partial blocks
	edgesUsed int64
}

type segmentWrite struct {
	segment *segment
	to      int64
	op      vfs.Op
}

// addBlocks writes the whole blocks below end that the file lacks.
func (w *segmentWriter) addBlocks(seg *segment, end int64) {
	seg.retain()
	defer seg.release()
	for from, to := seg.tail.Unwritten(0, end); from < to && w.err == nil; from, to = seg.tail.Unwritten(to, end) {
		w.finishIfFull()
		to = min(to, from+flushBytes)
		if w.err == nil {
			w.err = seg.checkTail(from, to)
		}
		w.add(seg, from, to, seg.tail.Pin(nil, &w.pins, from, to))
	}
}

// addEdge writes the partial block that ends at end, after addBlocks. It takes
// a copy, since appends go on in the original.
func (w *segmentWriter) addEdge(seg *segment, end int64) {
	s := w.store
	from := s.floor(end)
	if from == end || seg.tail.Written() >= end || w.err != nil {
		return
	}
	last := len(w.writes) - 1
	joins := last >= 0 && w.writes[last].segment == seg && w.writes[last].to == from
	if !joins {
		w.finishIfFull()
	}
	if w.err == nil {
		w.err = seg.checkTail(from, end)
	}
	block := w.edges[w.edgesUsed*s.block:][:s.block]
	w.edgesUsed++
	clear(block[len(seg.tail.AppendTo(block[:0], from, end)):])
	if joins {
		w.writes[last].to, w.writes[last].op.Buffers = end, append(w.writes[last].op.Buffers, block)
	} else {
		w.add(seg, from, end, [][]byte{block})
	}
}

func (w *segmentWriter) add(seg *segment, from, to int64, buffers [][]byte) {
	seg.retain()
	w.writes = append(w.writes, segmentWrite{seg, to, vfs.Op{Kind: vfs.OpWrite, Offset: from, Buffers: buffers}})
	w.bytes += to - from
}

func (w *segmentWriter) finishIfFull() {
	if len(w.writes) >= min(flushWrites, max(w.store.options.OpenFiles/2, 8)) || w.bytes >= flushBytes {
		_ = w.finish() // the error is kept
	}
}

// finish does the writes gathered so far, and frees their pages for reuse.
func (w *segmentWriter) finish() error {
	s := w.store
	for _, write := range w.writes {
		// Appends allocate their own space, but a crash may have undone that.
		if seg := write.segment; w.err == nil && write.to > seg.allocated {
			w.err = s.allocate(seg, seg.size())
		}
	}
	if w.err == nil && len(w.writes) > 0 {
		w.err, w.wrote = s.unlocked(func() error { return s.reserve.Guard(true, w.submit) }), true
	}
	s.pool.Unpin(&w.pins)
	for _, write := range w.writes {
		if w.err == nil {
			write.segment.tail.Wrote(write.op.Offset, s.floor(write.to))
			if s.floor(write.to) != write.to {
				write.segment.tail.WroteEdge(write.to)
			}
		}
		write.segment.release()
	}
	w.writes, w.bytes, w.edgesUsed = w.writes[:0], 0, 0
	s.progress.Broadcast()
	return w.err
}

func (w *segmentWriter) submit() error {
	s := w.store
	return s.patiently(func() error {
		ops := make([]*vfs.Op, len(w.writes))
		for i := range w.writes {
			file, err := s.files.Open(w.writes[i].segment.name, writeDirect)
			if err != nil {
				return err
			}
			defer file.Release()
			ops[i] = &w.writes[i].op
			ops[i].File = file.File
		}
		if err := vfs.Do(s.fs, ops...); err != nil {
			return fmt.Errorf("write to a segment: %w", err)
		}
		return nil
	})
}

// patiently repeats I/O that could not even start for want of descriptors.
func (s *Store) patiently(io func() error) error {
	const attempts, pause = 600, 100 * time.Millisecond
	err := io()
	for range attempts {
		if !vfs.OutOfDescriptors(err) {
			break
		}
		s.files.CloseIf(func(string) bool { return true })
		time.Sleep(pause)
		err = io()
	}
	return err
}
