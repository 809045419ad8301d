package recovery

import (
	"errors"
	"fmt"
	"maps"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/protocol"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/reserve"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
)

// replayer applies journal records with the same functions as live changes.
type replayer struct {
	*attempt
	steps []step
	// scratch holds the spans of one commit that have direct writes.
	scratch memory.Region
	// unsynced names the files whose direct writes have been accepted.
	unsynced map[string]bool
}

// step is one entry of the commit that is being replayed.
type step struct {
	entry.Stored
	// bytes is all of an append's span, once its direct write has been read.
	bytes []byte
	// broken means that the direct write is not as it was written.
	broken bool
}

// batches returns the bytes of an append that are new to its segment.
func (st *step) batches() protocol.Batch { return st.bytes[st.Span.Repeated:] }

func (a *attempt) replay() error {
	r := replayer{attempt: a, unsynced: map[string]bool{}}
	defer func() { r.scratch.Unmap() }()
	if err := a.journal.Replay(r.commit); err != nil {
		return err
	}
	return r.syncDirectWrites()
}

// syncDirectWrites must precede any write to a segment. After a kill, a direct write may be readable yet not
// durable. Losing it would drop its commit and all later ones, and with them the journal's copy of a block that
// recovery is about to rewrite.
func (r *replayer) syncDirectWrites() error {
	if !r.Writable() {
		return nil
	}
	if err := r.dir.FS.Sync(slices.Sorted(maps.Keys(r.unsynced))...); err != nil {
		return refusedWriteError{err}
	}
	clear(r.unsynced)
	return nil
}

// commit applies all of one commit, or nothing if one of its direct writes is not whole.
func (r *replayer) commit(payload []byte) error {
	now, err := r.decode(payload)
	if err != nil {
		return err
	}
	if err := r.readDirectWrites(r.readFromActive); err != nil {
		return err
	}
	for i := range r.steps {
		r.LastStamp = now
		if err := r.apply(&r.steps[i], now); err != nil {
			return fmt.Errorf("log %x: %w", r.steps[i].Log, err)
		}
	}
	return nil
}

func (r *replayer) decode(payload []byte) (now int64, err error) {
	r.steps = r.steps[:0]
	return entry.Decode(payload, r.dir.Block, func(e entry.Stored) {
		r.steps = append(r.steps, step{Stored: e, bytes: e.Head})
	})
}

// readDirectWrites gives read the blocks in which to put together each span that has a direct write.
func (r *replayer) readDirectWrites(read func(st *step, blocks []byte) error) error {
	sizeOf := func(sp entry.Span) int64 { return r.dir.Ceil(sp.To) - r.dir.Floor(sp.From) }
	var size int64
	for i := range r.steps {
		if sp := r.steps[i].Span; sp.HasDirect() {
			size += sizeOf(sp)
		}
	}
	if size > int64(len(r.scratch)) {
		r.scratch.Unmap()
		var err error
		if r.scratch, err = memory.Map(int(max(size, 2*r.Writer.Limits.CommitBytes))); err != nil {
			return err
		}
	}
	free := r.scratch
	for i := range r.steps {
		if st := &r.steps[i]; st.Span.HasDirect() {
			blocks := free[:sizeOf(st.Span)]
			free = free[len(blocks):]
			if err := read(st, blocks); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *replayer) readFromActive(st *step, blocks []byte) error {
	l := r.logs.Get(st.Log)
	if l == nil {
		return entry.ErrMisfit
	}
	// A segment has no file until its creation is durable, so the write is not to one that this commit makes.
	return r.readDirectWrite(st, blocks, l.Active().Name)
}

// readDirectWrite puts a span together from the journal and a file, and checks the part that comes from the file.
func (r *replayer) readDirectWrite(st *step, blocks []byte, name string) error {
	sp := st.Span
	origin := r.dir.Floor(sp.From)
	direct := blocks[sp.DirectFrom-origin : sp.DirectTo-origin]
	var source vfs.File
	file, err := r.dir.Files.Open(name, vfs.Direct)
	if err == nil {
		defer file.Release()
		source = file.File
	} else if !vfs.Lost(err) {
		return err
	}
	if _, err := vfs.ReadAround(source, direct, sp.DirectFrom, int(r.dir.Block)); err != nil {
		return err
	}
	st.bytes = blocks[sp.From-origin : sp.To-origin]
	copy(st.bytes, st.Head)
	copy(blocks[sp.DirectTo-origin:], st.Tail)
	if source == nil || !st.checksumOK(direct) {
		return fmt.Errorf("%w: bytes %d to %d of %s are not as written",
			journal.ErrIncomplete, sp.DirectFrom, sp.DirectTo, name)
	}
	r.unsynced[name] = true
	return nil
}

func (st *step) checksumOK(direct []byte) bool {
	var checksum uint32
	for rest := st.batches(); len(rest) > 0; rest = rest[rest.Size():] {
		if !rest.ChecksumOK() {
			return false
		}
		checksum = entry.ExtendChecksum(checksum, rest)
	}
	return segment.Checksum(checksum, direct[:st.Span.EarlierBytes()]) == st.Checksum
}

func (r *replayer) apply(st *step, now int64) error {
	if st.OfStore() {
		return r.Apply(nil, st.Entry)
	}
	l := r.logs.Get(st.Log)
	if (l == nil) != (st.Kind == entry.Create) {
		return entry.ErrMisfit
	}
	switch st.Kind {
	case entry.Create:
		l = r.NewLog(st.Log)
	case entry.Append:
		return r.append(l, st, now)
	case entry.Roll:
		if err := r.prepareTail(l.Active(), st.Data, 0); err != nil {
			return err
		}
		l.Active().Tail.Rewrite()
	}
	return r.Apply(l, st.Entry)
}

func (r *replayer) append(l *writer.Log, st *step, now int64) error {
	seg := l.Active()
	if st.Span.From+st.Span.Repeated != seg.Size() {
		return entry.ErrMisfit
	}
	if err := r.prepareTail(seg, st.bytes[:st.Span.Repeated], int64(len(st.bytes))); err != nil {
		return err
	}
	for rest := st.batches(); len(rest) > 0; rest = rest[rest.Size():] {
		if !segment.StartsWithBatch(rest) || rest.BaseOffset() != l.Partition.Next {
			return entry.ErrMisfit
		}
		seg.Tail.Append(rest[:rest.Size()])
		r.Add(l, rest[:rest.Size()], now)
	}
	r.Advance(l, st.Span)
	return nil
}

// prepareTail finds pages for more bytes. It also gives the segment its partial block from the journal, since a
// power cut may have destroyed the one in the file.
func (r *replayer) prepareTail(seg *segment.Segment, partialBlock []byte, more int64) error {
	pages := int(r.dir.Ceil(more)/r.dir.BlockBytes()) + 1
	if !r.dir.Pool.Reserve(pages) && r.Writable() {
		if err := r.syncDirectWrites(); err != nil {
			return err
		}
		// This writes only whole blocks, since a partial one could overwrite a later commit's direct write.
		if err := r.WriteBack(); errors.Is(err, reserve.ErrSpent) {
			return errPoolFull // The records will wait in memory until the disk has room.
		} else if err != nil {
			return refusedWriteError{err}
		}
	}
	if !r.dir.Pool.Reserve(pages) {
		return errPoolFull
	}
	if seg.Tail.NeedsPartialBlock() {
		if int64(len(partialBlock)) != seg.Size()%r.dir.BlockBytes() {
			return entry.ErrMisfit
		}
		seg.Tail.SetPartialBlock(partialBlock)
	}
	return nil
}
