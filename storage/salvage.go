package storage

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"skerry/protocol"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/sift"
)

// salvageGenerations for each boot keep the names of a salvage's segments apart from all others.
const salvageGenerations = 1 << 20

// salvager replays journal records that no longer form a chain. Positions in
// segments mean nothing after a lost record, but offsets do. So each log goes on
// in a new segment, with every later batch that is sound, and gaps for the rest.
type salvager struct {
	replayer
	survey *journal.Survey
	logs   map[LogID]*salvagedLog
	// rebuilding means that the records overlap what the logs already have.
	rebuilding bool
	// unknown means that something is lost which may have been the catalog's.
	unknown bool
	kept    string
	aborted int
}

type salvagedLog struct {
	files []segmentFile // those that may hold its runs
	fresh *segment
	lost  []OffsetRange
	// reached is the offset that the journal's appends are known to have come to.
	reached int64
	// ended has the producers with a marker since the last gap. It is nil before the first.
	ended map[int64]bool
}

func (s *Store) newSalvager() (*salvager, error) {
	survey, err := s.journal.Survey()
	s.damage.salvaged = true
	return &salvager{replayer: replayer{store: s, unsynced: map[string]bool{}}, survey: survey, logs: map[LogID]*salvagedLog{}}, err
}

func (v *salvager) close() {
	v.scratch.Unmap()
	v.survey.Close()
}

// salvage goes on where replay has met damage.
func (s *Store) salvage(cause error) error {
	v, err := s.newSalvager()
	if err != nil {
		return err
	}
	defer v.close()
	if v.survey.Overtaken {
		return errOvertaken
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	name, _, _, _ := v.survey.Bytes(s.journal.Head().Offset, s.journal.Head().Offset)
	if err := v.replayAll(); err != nil {
		return err
	}
	return v.finish(0, Damage{File: name, What: fmt.Sprintf("Recovery found that %v. Any partition may lack records that were its last.", cause)})
}

func (v *salvager) replayAll() error {
	head := v.store.journal.Head()
	seq, offset := head.Seq, head.Offset
	for _, record := range v.survey.Records {
		vouched := record.Seq <= v.survey.Vouched
		if record.Seq > seq+1 && record.Seq-1 > v.survey.Vouched {
			break // it was in flight beside one that was torn
		}
		if record.From > offset && !v.rebuilding {
			name, position, data, err := v.survey.Bytes(offset, record.From)
			if err != nil {
				return err
			}
			if kept := v.store.keepIfAble(name, position, data); v.kept == "" {
				v.kept = kept
			}
		}
		payload, err := v.survey.Payload(record)
		if err == nil {
			err = v.commit(payload, vouched)
		}
		if errors.Is(err, journal.ErrIncomplete) && !vouched {
			break
		} else if err != nil {
			return fmt.Errorf("journal record %d: %w", record.Seq, err)
		}
		v.unknown = v.unknown || record.Seq > seq+1
		seq, offset = record.Seq, record.To
	}
	v.unknown = v.unknown || seq < v.survey.Vouched || v.survey.Blind || v.rebuilding
	return nil
}

func (v *salvager) commit(payload []byte, vouched bool) error {
	now, err := v.decode(payload)
	if err == nil {
		err = v.readRuns(v.findRun)
	}
	if err != nil {
		return err
	}
	if len(v.steps) > 0 {
		v.store.clock.lastStamp = now
	}
	broken := slices.ContainsFunc(v.steps, func(st replayStep) bool { return st.broken })
	if broken && !vouched {
		return journal.ErrIncomplete
	}
	// An old run may have left the disk in good order.
	v.abortIncomplete(broken && !v.rebuilding)
	for i := range v.steps {
		st := &v.steps[i]
		if err := v.apply(st, now); err != nil {
			return fmt.Errorf("log %x: %w", st.log, err)
		}
		if st.entry.kind == entryAppend {
			log := v.of(st.log)
			log.reached = max(log.reached, st.reached())
		}
	}
	return nil
}

// generation is that of the new segments. It stays the same if a crash makes the salvage start over.
func (v *salvager) generation() int64 { return int64(v.survey.Boot+1) * salvageGenerations }

// segmentFiles leaves out those of an attempt that did not finish.
func (v *salvager) segmentFiles(id LogID) []segmentFile {
	return slices.DeleteFunc(v.store.segmentFiles(id), func(f segmentFile) bool { return f.generation == v.generation() && len(v.survey.Records) > 0 })
}

func (v *salvager) of(id LogID) *salvagedLog {
	if v.logs[id] == nil {
		v.logs[id] = new(salvagedLog)
		var base int64
		if l := v.store.logs[id]; l != nil {
			base = l.active().base
		}
		v.logs[id].files = slices.DeleteFunc(v.segmentFiles(id), func(f segmentFile) bool { return f.base < base })
	}
	return v.logs[id]
}

// findRun tries each file, as a lost commit may have rolled the log.
func (v *salvager) findRun(st *replayStep, blocks []byte) error {
	likeliest := st.log.dir() + "/none"
	for _, f := range v.of(st.log).files {
		if err := v.readRun(st, blocks, f.name); !errors.Is(err, journal.ErrIncomplete) {
			return err
		}
		// A later file has batches at these positions too, and taking those would skip all before them.
		if f.base <= v.next(st.log) && (!v.rebuilding || v.stoppedIn(st, f.name)) {
			likeliest = f.name
		}
	}
	st.broken, v.unknown = true, v.unknown || st.log == CatalogLog
	if err := v.readRun(st, blocks, likeliest); !errors.Is(err, journal.ErrIncomplete) {
		return err
	}
	return nil
}

// stoppedIn reports whether a rebuild's reading of a file ended within a step's span, as it does at damage.
func (v *salvager) stoppedIn(st *replayStep, name string) bool {
	l := v.store.logs[st.log]
	if l == nil || l.active().name != name {
		return false
	}
	// The journal also has the spans of earlier segments, at the same positions.
	first, _ := st.firstOffset()
	if max(v.of(st.log).reached, first) < l.active().base {
		return false
	}
	// A file of which nothing was taken may be another segment's.
	size := l.active().size()
	return size > 0 && st.span.from <= size && size < st.span.to
}

// reached is the offset after an append. If its run is broken, it is the first offset, or 0 if that is unknown too.
func (st *replayStep) reached() (offset int64) {
	if st.broken {
		offset, _ = st.firstOffset()
		return offset
	}
	for rest := protocol.Batch(st.data[st.span.repeated:]); startsWithBatch(rest); rest = rest[rest.Size():] {
		offset = rest.LastOffset() + 1
	}
	return offset
}

// firstOffset is known if the journal itself has the header of an append's first batch.
func (st *replayStep) firstOffset() (offset int64, known bool) {
	b := protocol.Batch(st.head[min(int(st.span.repeated), len(st.head)):])
	if !b.HasPlausibleHeader() {
		return 0, false
	}
	return b.BaseOffset(), true
}

func (v *salvager) next(id LogID) int64 {
	if l := v.store.logs[id]; l != nil {
		return l.next()
	}
	return 0
}

// batches returns those of an append that are sound, and new to their log.
func (v *salvager) batches(st *replayStep) (all []protocol.Batch) {
	if st.entry.kind != entryAppend {
		return nil
	}
	data, next := st.data[st.span.repeated:], v.next(st.log)
	f := sift.Sifter{Source: bytes.NewReader(data), To: int64(len(data)), First: next, End: math.MaxInt64, Sparse: !st.broken}
	_ = f.Each(func(b protocol.Batch, position int64) error { // memory is always readable
		all = append(all, data[position:][:len(b)])
		return nil
	})
	return all
}

// abortIncomplete turns into aborts the commits of transactions that may have lost
// a batch or an earlier marker. All markers of a transaction are in one journal
// record, and each shows whether its log has a gap before it.
func (v *salvager) abortIncomplete(all bool) {
	doomed, next := map[int64]bool{}, map[LogID]int64{}
	var markers []protocol.Batch
	for i := range v.steps {
		st := &v.steps[i]
		for _, b := range v.batches(st) {
			log := v.of(st.log)
			if b.BaseOffset() > max(next[st.log], v.next(st.log)) {
				log.ended = map[int64]bool{}
			}
			if next[st.log] = b.LastOffset() + 1; !b.IsControl() {
				continue
			}
			if markers = append(markers, b); log.ended != nil && !log.ended[b.ProducerID()] {
				doomed[b.ProducerID()], log.ended[b.ProducerID()] = true, true
			}
		}
	}
	aborted := map[int64]bool{}
	for _, b := range markers {
		if commit, coordinatorEpoch, _ := b.Marker(); commit && (all || doomed[b.ProducerID()]) {
			abort := protocol.NewMarker(b.ProducerID(), b.ProducerEpoch(), false, coordinatorEpoch, b.MaxTimestamp())
			abort.Stamp(b.BaseOffset(), b.LeaderEpoch())
			copy(b, abort)
			aborted[b.ProducerID()] = true
		}
	}
	v.aborted += len(aborted)
}

func (v *salvager) apply(st *replayStep, now int64) error {
	s, e := v.store, st.entry
	if e.kind == entryNote || e.kind == entryClock || e.kind == entryLedger {
		return v.replayer.apply(st, now)
	}
	l := s.logs[st.log]
	if l == nil && (e.kind == entryCreate || e.kind == entryAppend) {
		v.of(st.log)
		l = &Log{store: s, config: &noConfig, id: st.log}
		if err := (entry{kind: entryCreate}).apply(l); err != nil {
			return err
		}
	}
	switch {
	case l == nil:
	case e.kind == entryAppend:
		for _, b := range v.batches(st) {
			if err := v.add(l, b, now); err != nil {
				return err
			}
		}
	case e.kind == entryTrim:
		e.number = min(e.number, l.next())
		return e.apply(l)
	case e.kind == entryDelete || e.kind == entryAdopt && !v.rebuilding:
		return e.apply(l)
	}
	// The other kinds only rearrange files, and the old ones are still there.
	return nil
}

// add appends a batch after any gap that it shows.
func (v *salvager) add(l *Log, b protocol.Batch, now int64) error {
	log := v.of(l.id)
	if log.fresh != l.active() {
		log.fresh = l.startAfresh(v.generation())
	}
	log.lost = withRange(log.lost, l.next(), b.BaseOffset())
	for l.next() <= b.LastOffset() {
		next := b
		if l.next() < b.BaseOffset() {
			next = protocol.NewGap(l.next(), b.BaseOffset()-1, l.epoch())
		}
		if err := v.restoreEdge(log.fresh, nil, int64(len(next))); err != nil {
			return err
		}
		if next.LeaderEpoch() > l.epoch() {
			l.raiseEpoch(next.LeaderEpoch())
		}
		l.add(next, now)
	}
	log.fresh.durable = log.fresh.size()
	return nil
}

// startAfresh leaves the active segment's file as it is, and goes on in one that nothing has used.
func (l *Log) startAfresh(generation int64) *segment {
	old := l.active()
	if old.keepFile = true; old.size() > 0 {
		l.roll(0)
	}
	l.segments[len(l.segments)-1] = l.newSegment(l.next(), generation)
	l.store.changes.noteLog(l)
	return l.active()
}

// finish moves all logs into a leader epoch above any that they can have had, as lost offsets may be used again.
func (v *salvager) finish(boot uint64, d Damage) error {
	s := v.store
	v.survey.Resume(boot)
	s.journal.NextBoot()
	ledger := &s.damage.ledger
	ledger.SalvagedBoot, ledger.CatalogInDoubt, ledger.RemoteMayHaveMore, ledger.FencingDue = int32(s.journal.Head().Boot), ledger.CatalogInDoubt || v.unknown, true, true
	for _, id := range slices.Sorted(maps.Keys(s.logs)) {
		l, log := s.logs[id], v.logs[id]
		if !l.mirrored {
			// The second tier may have more of the active segment than is left here.
			if log == nil || log.fresh != l.active() {
				l.startAfresh(v.generation())
			}
			l.raiseEpoch(max(ledger.SalvagedBoot, l.epoch()+1)) // RaiseEpochs may have gone above the boot.
		}
		if l.show(l.frontier()); log != nil && len(log.lost) > 0 {
			s.found(Damage{File: id.dir(), Log: id, What: "Records were only in a damaged part of the journal.", Lost: log.lost})
		}
	}
	if v.aborted > 0 {
		d.What += fmt.Sprintf(" Committed transactions that may have lost a part now count as aborted: %d.", v.aborted)
	}
	d.Kept = v.kept
	s.found(d)
	return v.syncRuns()
}
