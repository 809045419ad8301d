package recovery

import (
	"errors"
	"fmt"
	"math"
	"skerry/protocol"
	"skerry/storage/internal/batchscan"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/identity"
	"skerry/storage/internal/partition"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
)

// unrecordedBoots is how often the store may have started and given out ids without storing any.
const unrecordedBoots = 1 << 10

// rebuilder makes the logs anew from their segments, and from all that the journal still holds.
type rebuilder struct {
	*salvager
	// journalFrom is the first offset of each log that the journal is seen to have.
	journalFrom map[segment.LogID]int64
	boot        uint64 // It is the latest boot that any id or epoch shows.
	now         int64
}

// rebuild is recovery without a checkpoint. It reads every segment.
func (a *attempt) rebuild(cause error) error {
	a.dir.Logger.Error("reading every segment to rebuild the logs, which may take long", "cause", cause)
	v, err := a.newSalvager()
	if err != nil {
		return err
	}
	defer v.close()
	v.rebuilding = true
	r := rebuilder{
		salvager: v, journalFrom: map[segment.LogID]int64{},
		boot: max(v.survey.Boot, uint64(a.Writer.Identity.FirstBoot)), now: a.dir.Clock.Now(),
	}
	if err := r.readJournal(); err != nil {
		return err
	}
	ids, err := a.logDirs()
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
	return v.finish(r.boot+unrecordedBoots, damage.Incident{File: checkpoint.Dir, What: fmt.Sprintf(
		"The logs have been rebuilt from their segments and the journal (%v). "+
			"Deleted records may be back, and those that were only in the bucket are missing.", cause)})
}

func (r *rebuilder) readJournal() error {
	for _, record := range r.survey.Records {
		payload, err := r.survey.Payload(record)
		if err == nil {
			_, err = r.decode(payload)
		}
		if err != nil {
			return err
		}
		for _, st := range r.steps {
			_, seen := r.journalFrom[st.Log]
			if st.Kind == entry.Create && !seen {
				r.journalFrom[st.Log] = 0
			} else if first, known := st.firstOffset(); !seen && known {
				r.journalFrom[st.Log] = first
			}
		}
	}
	return nil
}

func (r *rebuilder) readLog(id segment.LogID) error {
	r.boot = max(r.boot, uint64(identity.BootOf(int64(id))))
	// Of two generations, the later may be a compaction that did not finish.
	files := slices.CompactFunc(r.segmentFiles(id), func(a, b segmentFile) bool { return a.base == b.base })
	if len(files) == 0 {
		return nil
	}
	l := r.NewLog(id)
	l.Partition = partition.State{Start: files[0].base, Epochs: partition.Epochs{{Start: files[0].base}}}
	for i, f := range files {
		end := int64(math.MaxInt64)
		if i+1 < len(files) {
			end = files[i+1].base
		}
		r.AddSegment(l, f.base, f.generation)
		if rest, err := r.readSegment(l, end); err != nil || rest {
			return err
		}
	}
	return nil
}

// startsElsewhere reports whether a file's first two batches agree on offsets that its name rules out. It does I/O.
func startsElsewhere(f *batchscan.Scanner) (bool, error) {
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
func (r *rebuilder) readSegment(l *writer.Log, end int64) (rest bool, err error) {
	seg := l.Active()
	file, err := damage.OpenRaw(r.dir, seg.Name)
	if err != nil {
		return false, err
	}
	defer file.Close()
	from, inJournal := r.journalFrom[l.ID]
	f := batchscan.Scanner{Source: file, To: file.Size, First: seg.Base, End: end, Sparse: seg.Generation > 0}
	misplaced, err := startsElsewhere(&f)
	if err != nil {
		return false, err
	}
	if misplaced {
		f.To = 0
	}
	err = f.Each(func(b protocol.Batch, position int64) error {
		if position > seg.Size() {
			if inJournal && l.Partition.Next >= from {
				return fault.ErrStop
			}
			addDamaged(l, position, b.BaseOffset())
		}
		if b.LeaderEpoch() > l.Epoch() && b.LeaderEpoch() <= identity.MirrorBoot {
			l.Partition.RaiseEpoch(b.LeaderEpoch())
		}
		r.boot = max(r.boot, uint64(l.Epoch()))
		r.Add(l, b, r.now)
		l.Show(l.Partition.Watermarks())
		return nil
	})
	seg.SetInFile()
	seg.Writes.KeepFile, seg.Writes.Linked = true, false // The checkpoint then syncs the directory.
	if err != nil && !errors.Is(err, fault.ErrStop) {
		return false, err
	}
	short := err != nil || (seg.Generation == 0 || misplaced) && l.Partition.Next < end && end < math.MaxInt64
	if rest = short && inJournal && l.Partition.Next >= from; short && !rest && seg.Size() < file.Size {
		addDamaged(l, file.Size, end)
		seg.SetInFile()
	}
	return rest, nil
}

// addDamaged extends the active segment up to a position and an offset with bytes that are no batches, and leaves
// them to be repaired once the store is open.
func addDamaged(l *writer.Log, position, next int64) {
	seg := l.Active()
	seg.Index.AddDamaged(position-seg.Size(), next)
	l.Partition.Next = next
	_ = seg.Damaged(seg.Size())
}
