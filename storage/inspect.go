package storage

import (
	"context"
	"errors"
	"io"

	"skerry/protocol"
	"skerry/storage/internal/index"
	"skerry/storage/internal/sift"
	"skerry/storage/internal/slots"
	"skerry/storage/internal/transactions"
)

// inspection checks a snapshot of a segment against its checksums, without
// touching the page cache. It retains the segment, and its methods do I/O.
type inspection struct {
	*reader
	raw    *rawFile // nil for a remote segment
	data   io.ReaderAt
	aborts transactions.Aborts
	buffer []byte
	opened index.Entry
	began  int64 // the timestamp of the first batch
	// foreign has the sources that are known to be another segment's file, by name.
	foreign map[string]bool
}

// inspect returns nil if the segment has left its log. It takes the lock itself.
func (seg *segment) inspect() (_ *inspection, err error) {
	s := seg.log.store
	s.mu.Lock()
	if seg.buried {
		s.mu.Unlock()
		return nil, nil
	}
	seg.retain()
	in := &inspection{reader: newReader(seg), aborts: seg.aborts, opened: seg.opened, began: seg.firstTimestamp}
	in.passive, in.foreign = s.failure != nil, map[string]bool{}
	s.mu.Unlock()
	in.buffer = make([]byte, min(scanBytes, max(in.size(), 1)))
	if seg.remote {
		file := in.remote
		file.Stream = DataStream
		in.data = &file
	} else if in.raw, err = s.openRaw(seg.name); err != nil {
		in.end()
		return nil, err
	} else {
		in.data = tailAndFile{seg, in.raw}
	}
	return in, nil
}

func (in *inspection) end() {
	if in.raw != nil {
		in.raw.close()
	}
	defer in.segment.releaseUnlocked()
	in.close()
}

func (in *inspection) size() int64 { return in.index.Index().End().Position }

type tailAndFile struct {
	segment *segment
	file    *rawFile
}

func (t tailAndFile) ReadAt(buf []byte, position int64) (int, error) {
	if n, err := t.file.ReadAt(buf[:t.segment.copyResident(buf, position)], position); err != nil {
		return n, err
	}
	return len(buf), nil
}

// stretch is one that may have lost its checksum, along with the side file.
type stretch struct {
	index.Stretch
	unindexed bool
	seed      uint32 // the checksum of what precedes it, if it is the second part of one
}

func (st stretch) section(source io.ReaderAt) *io.SectionReader {
	return io.NewSectionReader(source, st.Start.Position, st.End.Position-st.Start.Position)
}

// each visits the stretches from the one that holds an offset.
func (in *inspection) each(ctx context.Context, offset int64, visit func(stretch) error) error {
	start := index.New(in.segment.base)
	last, search := index.Stretch{Number: -1, End: start.End()}, func() (index.Stretch, error) { return in.index.ByOffset(offset) }
	if offset <= in.segment.base {
		search = func() (index.Stretch, error) { return in.index.ByPosition(0) }
	}
	for last.End.Position < in.size() {
		var st stretch
		var err error
		if st.Stretch, err = in.lookUp(search); isDamage(err) || errors.Is(err, slots.ErrDamaged) {
			st.Stretch, err = in.index.NextReadable(last)
			st.unindexed = st.Number > last.Number+1
		}
		if err = errors.Join(err, ctx.Err()); err == nil {
			err = in.visitParts(st, visit)
		}
		if err != nil {
			return err
		}
		last, search = st.Stretch, func() (index.Stretch, error) { return in.index.Next(last) }
	}
	return nil
}

// visitParts parts a stretch where this run began to append, as the file may have been replaced before that.
func (in *inspection) visitParts(st stretch, visit func(stretch) error) error {
	if at := in.opened; !st.unindexed && st.Start.Position < at.Position && at.Position < st.End.Position {
		before := st
		before.End, st.Start, st.seed = at, at, at.Checksum
		if err := visit(before); err != nil {
			return err
		}
	}
	return visit(st)
}

// sound reports whether a source has the stretch as it was written.
func (in *inspection) sound(source io.ReaderAt, st stretch) (bool, error) {
	if st.unindexed {
		return false, nil
	}
	checksum := st.seed
	for at := st.Start.Position; at < st.End.Position; at += int64(len(in.buffer)) {
		part := in.buffer[:min(int64(len(in.buffer)), st.End.Position-at)]
		if n, err := source.ReadAt(part, at); n < len(part) {
			return false, err
		}
		checksum = extendChecksum(checksum, part)
	}
	return checksum == st.End.Checksum, nil
}

// abortsSound reads the whole index of aborts, and rebuilds it if that is needed and allowed.
func (in *inspection) abortsSound() (all []transactions.Abort, sound bool, err error) {
	seg, end := in.segment, in.index.Index().End().Offset+1
	switch {
	case seg.remote:
		file := in.remote
		file.Stream = AbortsStream
		all, _, err = in.aborts.Search(nil, &file, seg.base, end)
	case in.passive:
		if err = seg.checkAborts(in.aborts, true); err == nil {
			all, _, err = in.aborts.Search(nil, (*abortsFile)(seg), seg.base, end)
		}
	default:
		all, _, err = seg.searchAborts(in.aborts, nil, seg.base, end)
	}
	if isDamage(err) || errors.Is(err, slots.ErrDamaged) {
		return nil, false, nil
	}
	return all, err == nil, err
}

func (in *inspection) sifter(source io.ReaderAt, st stretch, sparse bool) *sift.Sifter {
	return &sift.Sifter{Source: source, From: st.Start.Position, To: st.End.Position, First: st.Start.Offset, End: st.End.Offset, Sparse: sparse}
}

func (in *inspection) soundBytes(source io.ReaderAt, st stretch) (n int64, err error) {
	err = in.sifter(source, st, true).Each(func(b protocol.Batch, _ int64) error {
		n += int64(len(b))
		return nil
	})
	return n, err
}

// judge looks at a stretch that has failed its checksum. If no batch fails its own,
// the damage may be in an offset, and only those that meet a neighbour's are safe.
func (in *inspection) judge(source io.ReaderAt, st stretch) (sparse, whole bool, err error) {
	n, err := in.soundBytes(source, st)
	whole = n == st.End.Position-st.Start.Position
	return in.segment.generation > 0 && (!whole || st.unindexed), whole, err
}
