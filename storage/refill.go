package storage

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/protocol"
	"skerry/storage/internal/transactions"
)

// refiller writes the next generation of a damaged segment: its sound batches,
// and in place of the others empty ones, as compaction leaves. So no reader needs
// to know of damage. Its methods do I/O.
type refiller struct {
	*mender
	out        *rewrite
	epochs     Log // only those
	appendTime int64
	lost       []OffsetRange
	inBucket   bool // some of that may be

	// starts has the new position of each open transaction's first offset.
	starts map[int64]int64
	// aborts are those whose markers have yet to come. If their index is lost too, open follows the transactions instead.
	aborts []transactions.Abort
	open   *transactions.Open
}

func (m *mender) refill(ctx context.Context) (err error) {
	s, seg := m.store, m.segment
	f := &refiller{mender: m, starts: map[int64]int64{}}
	if err := f.readAborts(); err != nil {
		return err
	}
	s.mu.Lock()
	seg.log.eachPlace(seg, func(p *transactions.Place) { f.starts[p.Offset] = 0 })
	f.epochs.epochs = slices.Clone(seg.log.epochs)
	privileged := seg.log.hasSpares()
	s.mu.Unlock()
	if f.out, err = newRewrite(seg, privileged); err != nil {
		return err
	}
	f.out.deleteHorizon = seg.deleteHorizon
	if err = m.each(ctx, 0, f.copyStretch); err == nil {
		err = f.finish()
	}
	if err == nil {
		err = f.swap()
	}
	if err != nil {
		return errors.Join(err, f.out.discard())
	}
	if err := s.Wait(context.WithoutCancel(ctx), f.out.created); err != nil || m.raw == nil || !m.raw.unreadable {
		return err
	}
	return s.moveAside(seg.name) // what could not be read could not be copied
}

func (f *refiller) readAborts() (err error) {
	var known bool
	if f.aborts, known, err = f.abortsSound(); known || err != nil {
		return err
	}
	f.open = new(transactions.Open)
	segments, _ := f.segment.log.retainSegments()
	defer f.segment.log.releaseSegments(segments)
	for _, earlier := range segments[:max(slices.Index(segments, f.segment), 0)] {
		err := earlier.scanFrom(atOffset(f.inspection.aborts.Floor()), func(b protocol.Batch) error {
			if b.IsTransactional() && b.Count() > 0 {
				f.open.Add(b, 0)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *refiller) copyStretch(st stretch) error {
	source, exact, err := f.best(st, f.copies)
	if err != nil {
		return err
	}
	f.appendTime = st.End.AppendTime
	sparse, whole := exact, exact
	if !exact {
		if sparse, whole, err = f.judge(source, st); err != nil {
			return err
		}
	}
	if onlyIndex := whole && st.unindexed; !exact && !onlyIndex || source.name != ownFile {
		if err := f.keepStretch(st); err != nil {
			return err
		}
	}
	before, end := len(f.lost), st.Start.Position
	err = f.sifter(source, st, sparse).Each(func(b protocol.Batch, position int64) error {
		if position > end {
			if err := f.lose(b.BaseOffset()); err != nil {
				return err
			}
		}
		if end = position + int64(len(b)); !exact {
			b.Stamp(b.BaseOffset(), f.epochs.epochAt(b.BaseOffset())) // no checksum has vouched for the epoch
		}
		return f.add(b)
	})
	if err == nil && end < st.End.Position {
		err = f.lose(st.End.Offset)
	}
	f.inBucket = f.inBucket || (len(f.lost) > before || end < st.End.Position) && f.bucket.bytes > st.Start.Position
	return err
}

func (f *refiller) next() int64 { return f.out.index.End().Offset }

func (f *refiller) add(b protocol.Batch) error {
	if _, ok := f.starts[b.BaseOffset()]; ok {
		f.starts[b.BaseOffset()] = f.out.size()
	}
	for ; len(f.aborts) > 0 && f.aborts[0].Marker <= b.LastOffset(); f.aborts = f.aborts[1:] {
		f.out.aborts.Add(f.aborts[0])
	}
	if f.open != nil && b.IsTransactional() && b.Count() > 0 {
		if abort, ok := f.open.Add(b, 0); ok {
			f.out.aborts.Add(abort)
		}
	}
	return f.out.add(b, f.appendTime)
}

// lose fills the offsets up to end. It puts abort markers back, or consumers would drop their producers' later records too.
func (f *refiller) lose(end int64) error {
	for f.next() < end {
		first, stop := f.next(), end
		for start := range f.starts {
			if start > first {
				stop = min(stop, start) // a read must be able to end there
			}
		}
		if len(f.aborts) > 0 {
			stop = min(stop, f.aborts[0].Marker)
		}
		b := protocol.NewGap(first, stop-1, 0)
		if producer, ok := f.abortedAt(first); ok {
			b = protocol.NewMarker(producer, 0, false, 0, -1)
		}
		if b.Stamp(first, f.epochs.epochAt(first)); !b.IsControl() || f.open != nil {
			f.lost = withRange(f.lost, first, b.LastOffset()+1)
		}
		if err := f.add(b); err != nil {
			return err
		}
	}
	return nil
}

// abortedAt returns the producer whose abort marker a lost offset held, or may have held.
func (f *refiller) abortedAt(offset int64) (producer int64, ok bool) {
	if f.open != nil && offset < f.inspection.aborts.End() {
		for producer := range f.open.All() {
			return producer, true
		}
	}
	if len(f.aborts) > 0 && f.aborts[0].Marker == offset {
		return f.aborts[0].Producer, true
	}
	return 0, false
}

func (f *refiller) finish() error {
	s, out := f.store, f.out
	if entries := out.aborts.Due(true); entries > 0 {
		if err := s.storeSide(out.abortsName(), &out.aborts, entries); err != nil {
			return err
		}
		if err := s.fs.Sync(out.abortsName()); err != nil {
			return err
		}
	}
	return out.finish()
}

// swap takes the lock itself. One commit holds the new segment and the account of what it lacks.
func (f *refiller) swap() error {
	s, seg := f.store, f.segment
	l, data := seg.log, f.out.appendState(nil)
	for _, offset := range slices.Sorted(maps.Keys(f.starts)) {
		data = appendVarlongs(data, offset, f.starts[offset])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.admit(nil, smallEntryBytes+int64(len(data))+s.ledgerBytes()); err != nil {
		return err
	}
	if seg.buried {
		return errDeleted
	}
	d := Damage{File: seg.name, Log: l.id, Lost: f.lost, Kept: f.kept, Repaired: len(f.lost) == 0}
	if d.What = f.cause() + ", and has been written again in full."; !d.Repaired {
		d.What = f.cause() + ", and has been written again without the batches that are lost."
		ledger := &s.damage.ledger
		ledger.RemoteMayHaveMore = ledger.RemoteMayHaveMore || f.inBucket
		// Before its first Configure, any log may be a coordinator's.
		ledger.FencingDue = ledger.FencingDue || l.hasSpares() || !l.configured || f.lost[len(f.lost)-1].Last >= l.stable.Offset
		if l.id == CatalogLog && !ledger.CatalogInDoubt {
			ledger.CatalogInDoubt = true
			s.PauseRetention()
		}
	}
	if seg.remote {
		d.What += " The damage was in the bucket."
		d.exact = f.lost
	}
	s.record(l, entry{kind: entryMend, number: l.segments[l.indexAfter(seg.base)].base, data: data})
	s.note(d)
	s.recordLedger()
	seg.mended, f.out.created = true, l.lastSeq
	l.wakeWatchers()
	return nil
}

func (l *Log) swapMended(data []byte, end int64) error {
	r := kbin.Reader{Src: data}
	seg := l.decodeSegment(&r, true)
	l.swap(seg, end)
	starts := map[int64]int64{}
	for len(r.Src) > 0 {
		offset := r.Varlong()
		starts[offset] = r.Varlong()
	}
	l.eachPlace(seg, func(p *transactions.Place) { p.Position = starts[p.Offset] })
	l.abortsEnd = max(l.abortsEnd, seg.aborts.End())
	return r.Complete()
}

// eachPlace visits every note of where in a segment a transaction starts.
func (l *Log) eachPlace(seg *segment, visit func(*transactions.Place)) {
	places := []*transactions.Place{&l.stable}
	for _, p := range l.open.All() {
		places = append(places, p)
	}
	for _, c := range append(slices.Clone(l.store.commits.inFlight), l.store.commits.pending) {
		for i := range c.steps {
			if st := &c.steps[i]; st.segment != nil && st.segment.log == l {
				places = append(places, &st.frontier.stable)
			}
		}
	}
	for _, p := range places {
		if seg.base <= p.Offset && p.Offset < seg.index.End().Offset {
			visit(p)
		}
	}
}
