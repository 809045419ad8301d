package storage

import (
	"errors"
	"io"
	"math"
	"strings"

	"skerry/internal/base/disk/vfs"
)

// The broker's own logs are small, and much depends on them. So each of their
// segments has a spare: a second copy, which checkpoints extend. Nothing relies on a
// spare being whole, since its bytes are only used if they pass the segment's checksums.
const spareSuffix = ".copy"

func (seg *segment) spareName() string { return strings.TrimSuffix(seg.name, dataSuffix) + spareSuffix }

func (l *Log) hasSpares() bool { return l.id == CatalogLog || l.config.Internal && l.config.Compact }

// spareCut is a retained segment whose spare is to reach a size.
type spareCut struct {
	segment *segment
	size    int64
	reached bool
}

func (s *Store) dueSpares() (due []spareCut) {
	add := func(l *Log) {
		for _, seg := range l.segments {
			if !seg.remote && seg.spared < seg.size() {
				seg.retain()
				due = append(due, spareCut{segment: seg, size: seg.size()})
			}
		}
	}
	if catalog := s.logs[CatalogLog]; catalog != nil {
		add(catalog)
	}
	for id, l := range s.compacted {
		if l.hasSpares() && id != CatalogLog {
			add(l)
		}
	}
	return due
}

func (c spareCut) end() {
	if c.reached {
		c.segment.spared = c.size
		c.segment.log.store.space.logs.note(c.segment.log)
	}
	c.segment.release()
}

// extendSpares returns the files to sync, and adds their directories. One that
// fails waits for the next checkpoint, which must not depend on it. It does I/O.
func (s *Store) extendSpares(due []spareCut, dirs map[string]bool) (names []string) {
	for i := range due {
		seg := due[i].segment
		from, err := s.writeSpare(seg, seg, math.MaxInt64, due[i].size)
		if due[i].reached = err == nil; err == nil && from < due[i].size {
			if names = append(names, seg.spareName()); from == 0 {
				dirs[seg.log.id.dir()] = true
			}
		}
	}
	return names
}

// writeSpare copies the bytes from..to, or from the spare's end if that comes first, and returns where it began. It does I/O.
func (s *Store) writeSpare(seg *segment, source io.ReaderAt, from, to int64) (began int64, err error) {
	file, err := s.fs.Open(seg.spareName(), vfs.Write|vfs.Create)
	if err != nil {
		return 0, err
	}
	size, err := file.Size()
	if from = min(from, size); err == nil && from < to {
		_, err = io.Copy(io.NewOffsetWriter(file, from), io.NewSectionReader(source, from, to-from))
	}
	return from, errors.Join(err, file.Close())
}

func (in *inspection) spareSound(st stretch) (bool, error) {
	spare, err := in.segment.log.store.openRaw(in.segment.spareName())
	if err != nil {
		return false, err
	}
	defer spare.close()
	return in.sound(spare, st)
}

// mendSpare is given a stretch that the segment itself has.
func (in *inspection) mendSpare(st stretch) error {
	seg, s := in.segment, in.segment.log.store
	if sound, err := in.spareSound(st); sound || err != nil {
		return err
	}
	// Later stretches of the spare may be the only sound ones, so only what it lacks is written with this one.
	to := st.End.Position
	if size, _ := vfs.FileSize(s.fs, seg.spareName()); size < to {
		to = in.size()
	}
	if _, err := s.writeSpare(seg, in.data, st.Start.Position, to); err != nil {
		return err
	}
	s.noteRepair(seg.log.id, seg.spareName(), "The second copy of a segment was damaged or missing, and has been written again.")
	return s.fs.Sync(seg.spareName(), seg.log.id.dir())
}
