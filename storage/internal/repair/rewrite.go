package repair

import (
	"context"
	"errors"
	"maps"
	"skerry/protocol"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/partition"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/transactions"
	"slices"
)

// rewriter writes the next generation of a damaged segment: its sound batches, and in place of the others empty
// ones, as compaction leaves. So no reader needs to know of damage.
type rewriter struct {
	*job
	out        *segment.Draft
	epochs     partition.Epochs
	appendTime int64
	lost       []damage.OffsetRange
	// inBucket means that the bucket may have some of what is lost.
	inBucket bool
	// starts has the new position of each open transaction's first offset.
	starts map[int64]int64
	// aborts are those whose markers have yet to come. If their index is lost too, open follows the transactions.
	aborts []transactions.Abort
	open   *transactions.Open
}

func (j *job) rewrite(ctx context.Context) (err error) {
	w, seg, l := j.repairer.Writer, j.Segment, j.log
	rw := &rewriter{job: j, starts: map[int64]int64{}}
	if err := rw.readAborts(); err != nil {
		return err
	}
	l.Lock()
	for _, offset := range l.StartsIn(seg) {
		rw.starts[offset] = 0
	}
	rw.epochs = slices.Clone(l.Partition.Epochs)
	useReserve := l.HasCopies()
	l.Unlock()
	if rw.out, err = l.NewDraft(seg.Base, seg.Generation+1, useReserve); err != nil {
		return err
	}
	rw.out.DeleteHorizon = seg.DeleteHorizon
	if err = j.each(ctx, 0, rw.copyChunk); err == nil {
		err = rw.out.Finish()
	}
	var seq segment.Seq
	if err == nil {
		seq, err = rw.swap()
	}
	if err != nil {
		return errors.Join(err, rw.out.Discard())
	}
	if err := w.Wait(context.WithoutCancel(ctx), seq); err != nil || j.raw == nil || !j.raw.Unreadable {
		return err
	}
	return w.Damage.MoveAside(seg.Name, w.IDs.New()) // What could not be read could not be copied either.
}

func (rw *rewriter) readAborts() (err error) {
	var known bool
	if rw.aborts, known, err = rw.abortsSound(); known || err != nil {
		return err
	}
	rw.open = new(transactions.Open)
	segments, _ := rw.log.RetainSegments()
	defer segment.ReleaseAll(segments)
	for _, earlier := range segments[:max(slices.Index(segments, rw.Segment), 0)] {
		err := rw.repairer.Reader.ScanSegment(earlier, rw.Aborts.Floor(), func(b protocol.Batch) error {
			rw.open.Add(b)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (rw *rewriter) copyChunk(c chunk) error {
	source, exact, err := rw.best(c, rw.copies)
	if err != nil {
		return err
	}
	rw.appendTime = c.End.AppendTime
	sparse, whole := exact, exact
	if !exact {
		if sparse, whole, err = rw.judge(source, c); err != nil {
			return err
		}
	}
	if onlyIndex := whole && c.unindexed; !exact && !onlyIndex || source.name != ownFile {
		if err := rw.keep(c); err != nil {
			return err
		}
	}
	before, end := len(rw.lost), c.Start.Position
	err = c.scanner(source, sparse).Each(func(b protocol.Batch, position int64) error {
		if position > end {
			if err := rw.lose(b.BaseOffset()); err != nil {
				return err
			}
		}
		end = position + int64(len(b))
		if !exact {
			b.Stamp(b.BaseOffset(), rw.epochs.At(b.BaseOffset())) // No checksum that has passed covers the epoch.
		}
		return rw.add(b)
	})
	if err == nil && end < c.End.Position {
		err = rw.lose(c.End.Offset)
	}
	lostSome := len(rw.lost) > before || end < c.End.Position
	rw.inBucket = rw.inBucket || lostSome && rw.bucketBytes > c.Start.Position
	return err
}

func (rw *rewriter) add(b protocol.Batch) error {
	if _, ok := rw.starts[b.BaseOffset()]; ok {
		rw.starts[b.BaseOffset()] = rw.out.Size()
	}
	for ; len(rw.aborts) > 0 && rw.aborts[0].Marker <= b.LastOffset(); rw.aborts = rw.aborts[1:] {
		rw.out.Aborts.Add(rw.aborts[0])
	}
	if rw.open != nil {
		if abort, aborted := rw.open.Add(b); aborted {
			rw.out.Aborts.Add(abort)
		}
	}
	return rw.out.Add(b, rw.appendTime)
}

// lose fills the offsets up to end. It puts abort markers back, or consumers would drop their producers' later
// records too.
func (rw *rewriter) lose(end int64) error {
	for rw.out.End() < end {
		first, stop := rw.out.End(), end
		for start := range rw.starts {
			if start > first {
				stop = min(stop, start) // A read must be able to end at a transaction's start.
			}
		}
		if len(rw.aborts) > 0 {
			stop = min(stop, rw.aborts[0].Marker)
		}
		b := protocol.NewGap(first, stop-1, 0)
		if producer, ok := rw.abortedAt(first); ok {
			b = protocol.NewMarker(producer, 0, false, 0, -1)
		}
		b.Stamp(first, rw.epochs.At(first))
		if !b.IsControl() || rw.open != nil {
			rw.lost = damage.WithRange(rw.lost, first, b.LastOffset()+1)
		}
		if err := rw.add(b); err != nil {
			return err
		}
	}
	return nil
}

// abortedAt returns the producer whose abort marker a lost offset held, or may have held.
func (rw *rewriter) abortedAt(offset int64) (producer int64, ok bool) {
	if rw.open != nil && offset < rw.Aborts.End() {
		if producer, ok := rw.open.OldestProducer(); ok {
			return producer, true
		}
	}
	if len(rw.aborts) > 0 && rw.aborts[0].Marker == offset {
		return rw.aborts[0].Producer, true
	}
	return 0, false
}

// swap puts the new segment in place. One commit holds that and the account of what the segment lacks.
func (rw *rewriter) swap() (segment.Seq, error) {
	w, seg, l := rw.repairer.Writer, rw.Segment, rw.log
	data := rw.out.AppendState(nil)
	for _, offset := range slices.Sorted(maps.Keys(rw.starts)) {
		data = segment.AppendVarlongs(data, offset, rw.starts[offset])
	}
	return w.Edit(l, int64(len(data))+w.Damage.EntryBytes(), func() (entry.Entry, error) {
		if seg.Retired() {
			return entry.Entry{}, fault.ErrDeleted
		}
		rw.noteOutcome()
		seg.Repaired = true
		return entry.Entry{Kind: entry.Repair, Number: l.Segments[l.IndexAfter(seg.Base)].Base, Data: data}, nil
	})
}

// noteOutcome adds the repair to the ledger, with the precautions that its losses call for. It needs the log's lock.
func (rw *rewriter) noteOutcome() {
	tracker, seg, l := rw.repairer.Writer.Damage, rw.Segment, rw.log
	d := damage.Incident{File: seg.Name, Log: l.ID, Lost: rw.lost, Kept: rw.kept, Repaired: len(rw.lost) == 0}
	if d.Repaired {
		d.What = rw.cause() + ", and has been written again in full."
	} else {
		d.What = rw.cause() + ", and has been written again without the batches that are lost."
		// Before its first Configure, any log may be a coordinator's.
		transactional := l.HasCopies() || !l.Configured || rw.lost[len(rw.lost)-1].Last >= l.Visible.Stable
		if l.ID == segment.CatalogLog {
			rw.repairer.PauseRetention()
		}
		tracker.Amend(func(g *damage.Ledger) {
			g.RemoteMayHaveMore = g.RemoteMayHaveMore || rw.inBucket
			g.FencingDue = g.FencingDue || transactional
			g.CatalogInDoubt = g.CatalogInDoubt || l.ID == segment.CatalogLog
		})
	}
	if seg.Remote {
		d.What += " The damage was in the bucket."
		d.Exact = rw.lost
	}
	tracker.Note(d)
}
