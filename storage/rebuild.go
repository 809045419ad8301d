package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"skerry/protocol"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/sift"
)

// unrecordedBoots is how often the store may have started and given out ids without storing any.
const unrecordedBoots = 1 << 10

// rebuilder makes the logs anew from their segments, and from all that the journal still holds.
type rebuilder struct {
	*salvager
	// journalFrom is the first offset of each log that the journal is seen to have.
	journalFrom map[LogID]int64
	boot        uint64 // the latest that any id or epoch shows
	now         int64
}

// rebuild is recovery without a checkpoint. It reads every segment.
func (s *Store) rebuild(cause error) error {
	s.log.Error("reading every segment to rebuild the logs, which may take long", "cause", cause)
	v, err := s.newSalvager()
	if err != nil {
		return err
	}
	defer v.close()
	v.rebuilding = true
	s.mu.Lock()
	defer s.mu.Unlock()
	r := rebuilder{salvager: v, journalFrom: map[LogID]int64{}, boot: max(v.survey.Boot, uint64(s.identity.FirstBoot)), now: s.Clock().Now()}
	if err := r.scoutJournal(); err != nil {
		return err
	}
	ids, err := s.logDirs()
	for _, id := range ids {
		if err == nil {
			err = r.readLog(id)
		}
	}
	if err == nil {
		err = v.replayAll()
	}
	if err != nil {
		return err
	}
	return v.finish(r.boot+unrecordedBoots, Damage{File: checkpoint.Dir, What: fmt.Sprintf(
		"The logs have been rebuilt from their segments and the journal (%v). Deleted records may be back, and those that were only in the bucket are missing.", cause)})
}

func (r *rebuilder) scoutJournal() error {
	for _, record := range r.survey.Records {
		payload, err := r.survey.Payload(record)
		if err == nil {
			_, err = r.decode(payload)
		}
		if err != nil {
			return err
		}
		for _, st := range r.steps {
			_, seen := r.journalFrom[st.log]
			if st.entry.kind == entryCreate && !seen {
				r.journalFrom[st.log] = 0
			} else if first, known := st.firstOffset(); !seen && known {
				r.journalFrom[st.log] = first
			}
		}
	}
	return nil
}

func (s *Store) logDirs() (ids []LogID, err error) {
	if s.failure == nil {
		if err := s.fs.Mkdir(logsDir); err != nil {
			return nil, refusedWriteError{err}
		}
	}
	names, err := s.fs.List(logsDir)
	for _, name := range names {
		if id, err := strconv.ParseInt(name, 16, 64); err == nil {
			ids = append(ids, LogID(id))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return ids, err
}

type segmentFile struct {
	name             string
	base, generation int64
}

// segmentFiles lists what a log's directory holds, in order. It does I/O.
func (s *Store) segmentFiles(id LogID) (files []segmentFile) {
	names, _ := s.fs.List(id.dir()) // a log has no directory until it has a file
	for _, name := range names {
		f := segmentFile{name: path.Join(id.dir(), name)}
		if _, err := fmt.Sscanf(name, "%d.%d", &f.base, &f.generation); err == nil && strings.HasSuffix(name, dataSuffix) {
			files = append(files, f)
		}
	}
	slices.SortFunc(files, func(a, b segmentFile) int {
		return cmp.Or(cmp.Compare(a.base, b.base), cmp.Compare(a.generation, b.generation))
	})
	return files
}

func (r *rebuilder) readLog(id LogID) error {
	s := r.store
	r.boot = max(r.boot, uint64(id)>>idBits)
	// Of two generations, the later may be a compaction that did not finish.
	files := slices.CompactFunc(r.segmentFiles(id), func(a, b segmentFile) bool { return a.base == b.base })
	if len(files) == 0 {
		return nil
	}
	l := &Log{store: s, config: &noConfig, id: id, start: files[0].base, epochs: []epoch{{start: files[0].base}}}
	s.logs[id] = l
	s.changes.noteLog(l)
	for i, f := range files {
		end := int64(math.MaxInt64)
		if i+1 < len(files) {
			end = files[i+1].base
		}
		if i > 0 {
			l.active().sealed = true
			s.changes.noteSegment(l.active())
		}
		l.segments = append(l.segments, l.newSegment(f.base, f.generation))
		if rest, err := r.readSegment(l, end); err != nil || rest {
			return err
		}
	}
	return nil
}

// startsElsewhere reports whether a file's first two batches agree on offsets that its name rules out. It does I/O.
func startsElsewhere(f *sift.Sifter) (bool, error) {
	first, err := f.BatchAt(0)
	if first == nil || first.BaseOffset() == f.First || f.Sparse && first.BaseOffset() > f.First {
		return false, err
	}
	next := first.LastOffset() + 1
	second, err := f.BatchAt(int64(first.Size()))
	return second != nil && second.BaseOffset() == next, err
}

// readSegment takes the active segment's file as it is, up to an offset. It reports
// whether it stopped where the journal goes on: a file lags behind that, with holes.
func (r *rebuilder) readSegment(l *Log, end int64) (rest bool, err error) {
	s, seg := r.store, l.active()
	file, err := s.openRaw(seg.name)
	if err != nil {
		return false, err
	}
	defer file.close()
	from, inJournal := r.journalFrom[l.id]
	f := sift.Sifter{Source: file, To: file.size, First: seg.base, End: end, Sparse: seg.generation > 0}
	misplaced, err := startsElsewhere(&f)
	if err != nil {
		return false, err
	}
	if misplaced {
		f.To = 0
	}
	err = f.Each(func(b protocol.Batch, position int64) error {
		if position > seg.size() {
			if inJournal && l.next() >= from {
				return errFound
			}
			seg.index.AddDamaged(position-seg.size(), b.BaseOffset())
			_ = seg.damaged(seg.size())
		}
		if b.LeaderEpoch() > l.epoch() && b.LeaderEpoch() <= MirrorBoot {
			l.raiseEpoch(b.LeaderEpoch())
		}
		r.boot = max(r.boot, uint64(l.epoch()))
		l.describe(b, r.now)
		return nil
	})
	seg.inFile()
	seg.keepFile, seg.linked = true, false // so that the checkpoint syncs its directory
	if err != nil && !errors.Is(err, errFound) {
		return false, err
	}
	short := err != nil || (seg.generation == 0 || misplaced) && l.next() < end && end < math.MaxInt64
	if rest = short && inJournal && l.next() >= from; short && !rest && seg.size() < file.size {
		seg.index.AddDamaged(file.size-seg.size(), end)
		seg.inFile()
		_ = seg.damaged(seg.size())
	}
	return rest, nil
}
