package storage

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
	"skerry/storage/internal/filecache"
)

// demand is what one log is about to be given, and what has been fetched for that.
type demand struct {
	log       *Log
	bytes     int64
	timestamp int64
	now       int64
	// roll, if set, is a segment to seal whatever its size and age.
	roll  *segment
	early bool // that is only to free the disk
	// optional lets the log be deleted, and marker lets it use the disk reserve.
	optional, marker bool
	// After an allocation has failed, it is short, or may go on unallocated.
	short, unallocated bool

	segment *segment
	edge    []byte // the segment's partial block, as of edgeEnd
	edgeEnd int64
	file    *filecache.File // the segment, opened for a run
}

func (d *demand) forget() {
	if d.file != nil {
		d.file.Release()
	}
	d.segment, d.edge, d.file = nil, nil, nil
}

// admit returns once the demands, and entryBytes of other entries, can be
// applied with no I/O and no way to fail. This is where back-pressure and a full
// disk are met: before any offset is assigned. It may release the lock on the way.
func (s *Store) admit(demands []demand, entryBytes int64) error {
	need := room{journalBytes: entryBytes}
	for i := range demands {
		// Room for a roll or for a partial block's old bytes comes on top of the batch.
		bytes := demands[i].bytes
		need.pages += int(s.ceil(bytes)/s.block) + 1
		need.journalBytes += smallEntryBytes + min(bytes, s.runBytes+s.block) + s.block
		need.appendedBytes += bytes
	}
	err := s.checkSize(need)
	if err == nil {
		return s.admitWith(demands, need)
	}
	if slices.ContainsFunc(demands, func(d demand) bool { return d.marker }) {
		return s.admitMarkers(demands, entryBytes, need)
	}
	return err
}

// maxChangeBytes is the most that one change may put in the journal.
func (s *Store) maxChangeBytes() int64 { return s.identity.JournalBytes / 4 }

// checkSize refuses a write for which there will never be room.
func (s *Store) checkSize(need room) error {
	switch most := s.maxChangeBytes(); {
	case need.pages > s.pool.Pages()/2:
		return protocol.Errorf(kerr.MessageTooLarge,
			"%d bytes in one write are more than the broker's memory_limit allows", need.appendedBytes)
	case need.journalBytes > most:
		return protocol.Errorf(kerr.MessageTooLarge,
			"one change needs %d bytes of the journal, and this data directory's allows %d", need.journalBytes, most)
	}
	return nil
}

// admitMarkers is admit for the end of a transaction that began under wider limits: before memory_limit was
// lowered, or on the box that this one was restored from. It still has to be one commit. So it overdraws the
// memory, and asks the journal only for the partial blocks that its logs really have.
func (s *Store) admitMarkers(demands []demand, entryBytes int64, wanted room) error {
	need := room{pages: min(wanted.pages, s.pool.Pages()/2), appendedBytes: wanted.appendedBytes}
	for {
		journalBytes := entryBytes + s.block // a roll is recorded on the way
		for _, d := range demands {
			journalBytes += smallEntryBytes + min(d.bytes, s.runBytes+s.block) + d.log.active().size()%s.block
		}
		if journalBytes <= need.journalBytes {
			return s.refusal(s.pool.Overdraw(wanted.pages - need.pages))
		}
		// The margin is for what others append while this waits.
		need.journalBytes = max(journalBytes, min(wanted.journalBytes+s.block, s.maxChangeBytes()))
		if err := s.checkSize(need); err != nil {
			return err
		}
		if err := s.admitWith(demands, need); err != nil {
			return err
		}
	}
}

func (s *Store) admitWith(demands []demand, need room) error {
	for {
		if s.failure != nil {
			return errUnavailable
		}
		if s.space.unborn || s.space.starved && !s.fits(need) {
			return s.refuseForSpace()
		}
		ready := s.makeRoom(need)
		for i := 0; ready && i < len(demands); i++ {
			var err error
			if ready, err = s.prepare(&demands[i]); err != nil {
				return err
			}
		}
		if ready {
			return nil
		}
	}
}

type room struct {
	pages                       int
	journalBytes, appendedBytes int64
}

// fits reports whether the journal and memory have room without the flusher's help.
func (s *Store) fits(need room) bool {
	// The broker's other records leave the last of the journal to deletions.
	return s.journal.Fits(int(commitHeaderBytes+s.commits.pending.journalBytes+need.journalBytes+min(need.appendedBytes, 1)*s.recordBytes)) && s.pool.Reserve(need.pages)
}

// makeRoom reports whether there is room now. If not, it has waited for a change.
func (s *Store) makeRoom(need room) bool {
	c := s.commits.pending
	wide := need.journalBytes > s.recordBytes/2 || need.appendedBytes > s.commitBytes/2
	switch {
	case !wide && s.commits.wideWaiters > 0:
	case len(c.steps) > 0 && (c.journalBytes+need.journalBytes > s.recordBytes || c.appendedBytes+need.appendedBytes > s.commitBytes):
		if wide {
			// It needs a commit that is nearly empty, which a stream of small changes would never leave it.
			s.commits.wideWaiters++
			defer s.endWideWait()
		}
	case !s.journal.Fits(int(commitHeaderBytes + c.journalBytes + need.journalBytes)):
		s.hurryCheckpoint()
	case !s.pool.Reserve(need.pages):
		s.changes.pagesWanted = max(s.changes.pagesWanted, need.pages)
		s.wakeFlusher.send()
	default:
		return true
	}
	s.hurryAndWait()
	return false
}

func (s *Store) endWideWait() {
	if s.commits.wideWaiters--; s.commits.wideWaiters == 0 {
		s.progress.Broadcast()
	}
}

// prepare reports whether a log is ready. If not, it has removed one obstacle.
func (s *Store) prepare(d *demand) (ready bool, err error) {
	switch l := d.log; {
	case d.optional && (l.deleted || l.mirrored):
		return true, nil
	case l.deleted:
		return false, errDeleted
	case l.mirrored:
		return false, ErrMirrored
	case l.owesEpoch:
		l.owesEpoch = false
		s.record(l, entry{kind: entryEpoch, number: int64(l.epoch()) + 1})
		return false, nil
	}
	seg := d.log.active()
	if d.segment != seg {
		d.forget()
		d.segment = seg
	}
	end := seg.size() + d.bytes
	switch {
	case seg.tail.NeedsEdge() && (d.edge == nil || d.edgeEnd != seg.size()):
		return false, s.readEdge(d)
	case d.mustRoll():
		if seg.busy {
			s.progress.Wait()
		} else {
			s.roll(d)
		}
		return false, nil
	case d.bytes == 0:
		return true, nil
	case d.short:
		d.short = false
		return false, s.awaitRoom(d.bytes)
	case s.ceil(end) > seg.allocated && (!d.unallocated || seg.spanTo(end).hasRun()):
		return false, s.withFile(seg, func() error { return s.allocateFor(d, end) })
	case !seg.spanTo(end).hasRun() || d.file != nil:
		return true, nil
	case !seg.linked:
		return false, s.withFile(seg, func() error { return s.link(seg) })
	}
	if d.file = s.files.Cached(seg.name, writeDirect); d.file != nil {
		return true, nil
	}
	seg.retain()
	defer seg.release()
	return false, s.refusal(s.unlocked(func() (err error) {
		d.file, err = s.files.Open(seg.name, writeDirect)
		return err
	}))
}

func (s *Store) admitOne(d demand) error {
	demands := []demand{d}
	defer demands[0].forget()
	return s.admit(demands, 0)
}

// readEdge fetches the partial block of a segment that has been idle. It reads past
// the page cache, as the block is about to be written that way. Readers check it.
func (s *Store) readEdge(d *demand) error {
	seg := d.segment
	seg.retain()
	defer seg.release()
	end := seg.size()
	edge := make([]byte, end-s.floor(end))
	err := s.unlocked(func() error {
		return seg.failed(s.readUncached(seg.name, edge, s.floor(end)))
	})
	d.edge, d.edgeEnd = edge, end
	return s.refusal(err)
}
