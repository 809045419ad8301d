package storage

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"skerry/internal/clock"
)

// tierState is the store's part in tiering.
type tierState struct {
	note        []byte
	rolled      signal
	arrivals    uint64 // downloads that have ended
	lent        int    // downloaded bytes that Records hold
	lastRefusal time.Time
}

// Tiers says where a log's records are.
type Tiers struct {
	// LocalStart is the offset from which all records are on the disk.
	LocalStart int64
	// TieredEnd is the offset below which the second tier holds all of them.
	TieredEnd int64
	// Tiered means that new records are uploaded.
	Tiered bool
	// A byte may count as both local and tiered. Pending ones have yet to be uploaded.
	LocalBytes, TieredBytes, PendingBytes int64
	// PendingSince is when the first segment with pending bytes was begun, in Unix milliseconds.
	PendingSince int64
}

// Tiers returns where the log's records are.
func (l *Log) Tiers() Tiers {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.tiers()
}

// Tiers returns where the records of each log are.
func (s *Store) Tiers() map[LogID]Tiers {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make(map[LogID]Tiers, len(s.logs))
	for id, l := range s.logs {
		all[id] = l.tiers()
	}
	return all
}

func (l *Log) tiers() Tiers {
	t := Tiers{LocalStart: l.start, TieredEnd: max(l.start, l.tieredEnd), Tiered: l.tiered()}
	gapless := true
	for _, seg := range l.segments {
		end, pending := seg.index.End().Offset, seg.size()-seg.uploaded
		if t.TieredBytes += seg.uploaded; seg.remote {
			t.LocalStart = max(t.LocalStart, end)
		} else {
			t.LocalBytes += seg.size()
		}
		if gapless = gapless && pending == 0; gapless && seg.size() > 0 {
			t.TieredEnd = max(t.TieredEnd, end)
		}
		if pending > 0 && t.Tiered {
			if t.PendingBytes == 0 {
				t.PendingSince = seg.firstAppend
			}
			t.PendingBytes += pending
		}
	}
	return t
}

// HasRemote reports whether any records are only in the second tier.
func (s *Store) HasRemote() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(s.logs)), (*Log).hasRemote)
}

func (l *Log) hasRemote() bool {
	return slices.ContainsFunc(l.segments, func(seg *segment) bool { return seg.remote })
}

// UploadDue receives a value when a segment has filled up that cannot leave the disk before it is uploaded.
func (s *Store) UploadDue() <-chan struct{} { return s.tier.rolled }

// UploadNote returns what SetUploadNote last stored.
func (s *Store) UploadNote() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tier.note
}

// SetUploadNote durably keeps a few bytes for the uploader. It goes through the
// journal, so it works on a full disk, which only uploading may be able to free.
func (s *Store) SetUploadNote(ctx context.Context, note []byte) error {
	s.mu.Lock()
	err := s.admit(nil, smallEntryBytes+int64(len(note)))
	if err == nil {
		s.tier.note = note
		s.commits.pending.begin(s.Clock().Now())
		s.commits.pending.addEntry(entry{kind: entryNote, data: note}, 0)
	}
	seq := s.lastSeq()
	s.mu.Unlock()
	if err != nil {
		return err
	}
	return s.Wait(ctx, seq)
}

// ConfirmUploads says how much of each segment's data the second tier holds for good,
// along with the indexes of that data. Held is called under the store's lock.
// Whole, if not nil, is a snapshot of which the tier now holds everything.
func (s *Store) ConfirmUploads(held func(SegmentID) int64, whole *Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.logs {
		var bytes int64
		for i, seg := range l.segments {
			if seg.remote {
				continue // so the lock is not held for longer as history grows
			}
			if seg.origin == 0 {
				bytes = held(seg.id())
			} else if head := l.segments[i-1]; head.remote {
				bytes = held(head.id())
			}
			if uploaded := min(max(bytes-seg.origin, 0), seg.size()); uploaded != seg.uploaded {
				seg.uploaded = uploaded
				s.changes.noteLog(l) // no journal entry: the next ConfirmUploads says it again
			}
		}
	}
	if whole == nil {
		return
	}
	for _, image := range whole.Logs {
		if l := s.logs[image.ID]; l != nil && l.tieredEnd != image.end {
			l.tieredEnd = image.end
			s.changes.noteLog(l)
		}
	}
}

// Disown asks whether the second tier may drop a segment that a snapshot does
// not name. It may, unless that is the only copy of records that a log still has.
func (s *Store) Disown(id SegmentID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.logs[id.Log]
	if l == nil {
		return true
	}
	head := l.indexAfter(id.Base) - 1
	if head < 0 || l.segments[head].id() != id || l.segments[head].origin > 0 {
		return true
	}
	if l.segments[head].remote {
		return false
	}
	for i := head; i == head || i < len(l.segments) && l.segments[i].origin > 0; i++ {
		l.segments[i].uploaded = 0
	}
	s.changes.noteLog(l)
	return true
}

// ShedLocalCopies removes from the disk what is beyond the logs' local bounds, and confirmed.
func (s *Store) ShedLocalCopies(stamp int64) error {
	now := s.Clock().At(stamp)
	s.mu.Lock()
	defer s.mu.Unlock()
	var due []*Log
	for _, l := range s.logs {
		if l.bounded() {
			due = append(due, l)
		}
	}
	var failures error
	for _, l := range due {
		if err := l.shed(now); !errors.Is(err, errDeleted) {
			failures = errors.Join(failures, err)
		}
	}
	s.commitWithin(0)
	return failures
}

// shed may release the lock.
func (l *Log) shed(now clock.Reading) error {
	s := l.store
	tooOld := func(age int64) bool { return l.config.LocalMillis > 0 && age > l.config.LocalMillis }
	if seg := l.active(); seg.size() > 0 && (tooOld(max(now.Age(seg.firstAppend), seg.age(now))) || seg.size() > seg.maxBytes()) {
		if err := s.admitOne(demand{log: l, roll: seg, early: true, now: now.Now}); err != nil {
			return err
		}
	}
	return l.evictWhile(func(seg *segment, localBytes int64) bool {
		return tooOld(seg.age(now)) || l.config.LocalBytes > 0 && localBytes > l.config.LocalBytes
	})
}

// evictWhile gives up the oldest local segment for as long as it may go, and is unwanted. It may release the lock.
func (l *Log) evictWhile(unwanted func(seg *segment, localBytes int64) bool) error {
	for l.evictable(unwanted) != nil {
		if err := l.store.admit(nil, smallEntryBytes); err != nil {
			return err
		}
		if seg := l.evictable(unwanted); seg != nil {
			l.store.record(l, entry{kind: entryEvict, number: seg.base})
			// Its files go after a checkpoint, and at full speed a second's delay is many pieces.
			l.store.changes.due = true
			l.store.wakeFlusher.send()
		}
	}
	return nil
}

func (l *Log) evictable(unwanted func(seg *segment, localBytes int64) bool) *segment {
	i := slices.IndexFunc(l.segments, func(seg *segment) bool { return !seg.remote && seg.size() > 0 })
	if i < 0 || l.deleted || l.cleaning || !l.tiered() {
		return nil
	}
	// An open transaction knows its start by a position, which a join would move.
	if seg := l.segments[i]; seg.sealed && seg.uploaded == seg.size() && seg.index.End().Offset <= l.stable.Offset && unwanted(seg, l.tiers().LocalBytes) {
		return seg
	}
	return nil
}

// evict replaces a local segment with its copy in the second tier.
func (l *Log) evict(base int64) error {
	i := l.indexAfter(base) - 1
	if i < 0 || l.segments[i].base != base || !l.segments[i].sealed {
		return errBadEntry
	}
	seg := l.segments[i]
	// A head's next generation is still to come, perhaps, and a piece's never will.
	if l.store.bury(seg, seg.origin > 0); seg.origin == 0 {
		l.segments[i] = joined(nil, seg)
		return nil
	}
	l.segments = slices.Replace(l.segments, i-1, i+1, joined(l.segments[i-1].replaced(), seg))
	return nil
}

// replaced retires a segment that has no files.
func (seg *segment) replaced() *segment {
	seg.buried = true
	return seg
}
