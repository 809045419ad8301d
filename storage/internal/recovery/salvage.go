package recovery

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"skerry/protocol"
	"skerry/storage/internal/batchscan"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
)

// salvageGenerations for each boot keep the names of a salvage's segments apart from all others.
const salvageGenerations = 1 << 20

// salvager replays journal records that no longer form a chain. Positions in
// segments mean nothing after a lost record, but offsets do. So each log goes on
// in a new segment, with every later batch that is sound, and gaps for the rest.
type salvager struct {
	replayer
	survey   *journal.Survey
	progress map[segment.LogID]*salvagedLog
	// rebuilding means that the records overlap what the logs already have.
	rebuilding bool
	// unknown means that something is lost which may have been the catalog's.
	unknown bool
	kept    string
	aborted int
}

type salvagedLog struct {
	files []segmentFile // These may hold the log's direct writes.
	fresh *segment.Segment
	lost  []damage.OffsetRange
	// reached is the offset that the journal's appends are known to have come to.
	reached int64
	// ended has the producers with a marker since the last gap. It is nil before the first.
	ended map[int64]bool
}

func (a *attempt) newSalvager() (*salvager, error) {
	survey, err := a.journal.Survey()
	a.salvaged = true
	return &salvager{
		replayer: replayer{attempt: a, unsynced: map[string]bool{}}, survey: survey,
		progress: map[segment.LogID]*salvagedLog{},
	}, err
}

func (v *salvager) close() {
	v.scratch.Unmap()
	v.survey.Close()
}

// salvage goes on where replay has met damage.
func (a *attempt) salvage(cause error) error {
	v, err := a.newSalvager()
	if err != nil {
		return err
	}
	defer v.close()
	if v.survey.Overtaken {
		return errOvertaken
	}
	name, _, _, _ := v.survey.Bytes(a.journal.Head().Offset, a.journal.Head().Offset)
	if err := v.replayAll(); err != nil {
		return err
	}
	return v.finish(0, damage.Incident{
		File: name,
		What: fmt.Sprintf("Recovery found that %v. Any partition may lack records that were its last.", cause),
	})
}

func (v *salvager) replayAll() error {
	head := v.journal.Head()
	seq, offset := head.Seq, head.Offset
	for _, record := range v.survey.Records {
		confirmed := record.Seq <= v.survey.Confirmed
		if record.Seq > seq+1 && record.Seq-1 > v.survey.Confirmed {
			break // The record was in flight beside one that was torn.
		}
		if record.From > offset && !v.rebuilding {
			name, position, data, err := v.survey.Bytes(offset, record.From)
			if err != nil {
				return err
			}
			kept := v.keep(name, position, data)
			if v.kept == "" {
				v.kept = kept
			}
		}
		payload, err := v.survey.Payload(record)
		if err == nil {
			err = v.commit(payload, confirmed)
		}
		if errors.Is(err, journal.ErrIncomplete) && !confirmed {
			break
		} else if err != nil {
			return fmt.Errorf("journal record %d: %w", record.Seq, err)
		}
		v.unknown = v.unknown || record.Seq > seq+1
		seq, offset = record.Seq, record.To
	}
	v.unknown = v.unknown || seq < v.survey.Confirmed || v.survey.Unreadable || v.rebuilding
	return nil
}

func (v *salvager) commit(payload []byte, confirmed bool) error {
	now, err := v.decode(payload)
	if err == nil {
		err = v.readDirectWrites(v.findDirectWrite)
	}
	if err != nil {
		return err
	}
	if len(v.steps) > 0 {
		v.LastStamp = now
	}
	broken := slices.ContainsFunc(v.steps, func(st step) bool { return st.broken })
	if broken && !confirmed {
		return journal.ErrIncomplete
	}
	// The segment of an old direct write may have left the disk in good order.
	v.abortIncomplete(broken && !v.rebuilding)
	for i := range v.steps {
		st := &v.steps[i]
		if err := v.apply(st, now); err != nil {
			return fmt.Errorf("log %x: %w", st.Log, err)
		}
		if st.Kind == entry.Append {
			log := v.of(st.Log)
			log.reached = max(log.reached, st.reached())
		}
	}
	return nil
}

// generation is that of the new segments. It stays the same if a crash makes the salvage start over.
func (v *salvager) generation() int64 { return int64(v.survey.Boot+1) * salvageGenerations }

// segmentFiles leaves out those of an attempt that did not finish.
func (v *salvager) segmentFiles(id segment.LogID) []segmentFile {
	return slices.DeleteFunc(v.listSegments(id), func(f segmentFile) bool {
		return f.generation == v.generation() && len(v.survey.Records) > 0
	})
}

func (v *salvager) of(id segment.LogID) *salvagedLog {
	if v.progress[id] == nil {
		v.progress[id] = new(salvagedLog)
		var base int64
		if l := v.logs.Get(id); l != nil {
			base = l.Active().Base
		}
		v.progress[id].files = slices.DeleteFunc(v.segmentFiles(id), func(f segmentFile) bool { return f.base < base })
	}
	return v.progress[id]
}

// findDirectWrite tries each file, as a lost commit may have rolled the log.
func (v *salvager) findDirectWrite(st *step, blocks []byte) error {
	likeliest := st.Log.Dir() + "/none"
	for _, f := range v.of(st.Log).files {
		if err := v.readDirectWrite(st, blocks, f.name); !errors.Is(err, journal.ErrIncomplete) {
			return err
		}
		// A later file has batches at these positions too, and taking those would skip all before them.
		if f.base <= v.next(st.Log) && (!v.rebuilding || v.stoppedIn(st, f.name)) {
			likeliest = f.name
		}
	}
	st.broken, v.unknown = true, v.unknown || st.Log == segment.CatalogLog
	if err := v.readDirectWrite(st, blocks, likeliest); !errors.Is(err, journal.ErrIncomplete) {
		return err
	}
	return nil
}

// stoppedIn reports whether a rebuild's reading of a file ended within a step's span, as it does at damage.
func (v *salvager) stoppedIn(st *step, name string) bool {
	l := v.logs.Get(st.Log)
	if l == nil || l.Active().Name != name {
		return false
	}
	// The journal also has the spans of earlier segments, at the same positions.
	first, _ := st.firstOffset()
	if max(v.of(st.Log).reached, first) < l.Active().Base {
		return false
	}
	// A file of which nothing was taken may be another segment'v.
	size := l.Active().Size()
	return size > 0 && st.Span.From <= size && size < st.Span.To
}

// reached is the offset after an append. If its direct write is broken, it is the first offset, or 0 if that is unknown
// too.
func (st *step) reached() (offset int64) {
	if st.broken {
		offset, _ = st.firstOffset()
		return offset
	}
	for rest := st.batches(); segment.StartsWithBatch(rest); rest = rest[rest.Size():] {
		offset = rest.LastOffset() + 1
	}
	return offset
}

// firstOffset is known if the journal itself has the header of an append's first batch.
func (st *step) firstOffset() (offset int64, known bool) {
	b := protocol.Batch(st.Head[min(int(st.Span.Repeated), len(st.Head)):])
	if !b.HasPlausibleHeader() {
		return 0, false
	}
	return b.BaseOffset(), true
}

func (v *salvager) next(id segment.LogID) int64 {
	if l := v.logs.Get(id); l != nil {
		return l.Partition.Next
	}
	return 0
}

// soundBatches returns the batches of an append that are sound, and new to their log.
func (v *salvager) soundBatches(st *step) (all []protocol.Batch) {
	if st.Kind != entry.Append {
		return nil
	}
	data, next := st.batches(), v.next(st.Log)
	f := batchscan.Scanner{
		Source: bytes.NewReader(data), To: int64(len(data)), First: next, End: math.MaxInt64, Sparse: !st.broken,
	}
	_ = f.Each(func(b protocol.Batch, position int64) error { // Memory is always readable.
		all = append(all, data[position:][:len(b)])
		return nil
	})
	return all
}

// abortIncomplete turns into aborts the commits of transactions that may have lost
// a batch or an earlier marker. All markers of a transaction are in one journal
// record, and each shows whether its log has a gap before it.
func (v *salvager) abortIncomplete(all bool) {
	incomplete, next := map[int64]bool{}, map[segment.LogID]int64{}
	var markers []protocol.Batch
	for i := range v.steps {
		st := &v.steps[i]
		for _, b := range v.soundBatches(st) {
			log := v.of(st.Log)
			if b.BaseOffset() > max(next[st.Log], v.next(st.Log)) {
				log.ended = map[int64]bool{}
			}
			next[st.Log] = b.LastOffset() + 1
			if !b.IsControl() {
				continue
			}
			markers = append(markers, b)
			if log.ended != nil && !log.ended[b.ProducerID()] {
				incomplete[b.ProducerID()], log.ended[b.ProducerID()] = true, true
			}
		}
	}
	aborted := map[int64]bool{}
	for _, b := range markers {
		if commit, coordinatorEpoch, _ := b.Marker(); commit && (all || incomplete[b.ProducerID()]) {
			abort := protocol.NewMarker(b.ProducerID(), b.ProducerEpoch(), false, coordinatorEpoch, b.MaxTimestamp())
			abort.Stamp(b.BaseOffset(), b.LeaderEpoch())
			copy(b, abort)
			aborted[b.ProducerID()] = true
		}
	}
	v.aborted += len(aborted)
}

func (v *salvager) apply(st *step, now int64) error {
	e := st.Entry
	if e.OfStore() {
		return v.replayer.apply(st, now)
	}
	l := v.logs.Get(st.Log)
	if l == nil && (e.Kind == entry.Create || e.Kind == entry.Append) {
		v.of(st.Log)
		l = v.NewLog(st.Log)
		if err := v.Apply(l, entry.Entry{Kind: entry.Create}); err != nil {
			return err
		}
	}
	switch {
	case l == nil:
	case e.Kind == entry.Append:
		for _, b := range v.soundBatches(st) {
			if err := v.add(l, b, now); err != nil {
				return err
			}
		}
	case e.Kind == entry.Trim:
		e.Number = min(e.Number, l.Partition.Next)
		return v.Apply(l, e)
	case e.Kind == entry.Delete || e.Kind == entry.Adopt && !v.rebuilding:
		return v.Apply(l, e)
	}
	// The other kinds only rearrange files, and the old ones are still there.
	return nil
}

// add appends a batch after any gap that it shows.
func (v *salvager) add(l *writer.Log, b protocol.Batch, now int64) error {
	log := v.of(l.ID)
	if log.fresh != l.Active() {
		log.fresh = v.startAfresh(l)
	}
	log.lost = damage.WithRange(log.lost, l.Partition.Next, b.BaseOffset())
	for l.Partition.Next <= b.LastOffset() {
		next := b
		if l.Partition.Next < b.BaseOffset() {
			next = protocol.NewGap(l.Partition.Next, b.BaseOffset()-1, l.Epoch())
		}
		if err := v.prepareTail(log.fresh, nil, int64(len(next))); err != nil {
			return err
		}
		if next.LeaderEpoch() > l.Epoch() {
			l.Partition.RaiseEpoch(next.LeaderEpoch())
		}
		log.fresh.Tail.Append(next)
		v.Add(l, next, now)
	}
	log.fresh.Durable = log.fresh.Size()
	return nil
}

// startAfresh leaves the active segment's file as it is, and goes on in one that nothing has used.
func (v *salvager) startAfresh(l *writer.Log) *segment.Segment {
	old := l.Active()
	old.Writes.KeepFile = true
	if old.Size() == 0 {
		l.Segments = l.Segments[:len(l.Segments)-1]
	}
	v.AddSegment(l, l.Partition.Next, v.generation())
	return l.Active()
}

// finish moves all logs into a leader epoch above any that they can have had, as lost offsets may be used again.
func (v *salvager) finish(boot uint64, d damage.Incident) error {
	v.survey.Resume(boot)
	v.journal.NextBoot()
	epoch := int32(v.journal.Head().Boot)
	v.damage.Amend(func(g *damage.Ledger) {
		g.SalvagedBoot, g.CatalogInDoubt = epoch, g.CatalogInDoubt || v.unknown
		g.RemoteMayHaveMore, g.FencingDue = true, true
	})
	for _, l := range v.logs.All() {
		log := v.progress[l.ID]
		if !l.Mirrored {
			// The remote tier may have more of the active segment than is left here.
			if log == nil || log.fresh != l.Active() {
				v.startAfresh(l)
			}
			l.Partition.RaiseEpoch(max(epoch, l.Epoch()+1)) // RaiseEpochs may have gone above the boot.
		}
		l.Show(l.Partition.Watermarks())
		if log != nil && len(log.lost) > 0 {
			const what = "Records were only in a damaged part of the journal."
			v.damage.NoteQuietly(damage.Incident{File: l.ID.Dir(), Log: l.ID, What: what, Lost: log.lost})
		}
	}
	if v.aborted > 0 {
		d.What += fmt.Sprintf(" Committed transactions that may have lost a part now count as aborted: %d.", v.aborted)
	}
	d.Kept = v.kept
	v.damage.NoteQuietly(d)
	return v.syncDirectWrites()
}
