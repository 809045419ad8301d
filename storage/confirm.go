package storage

import "context"

// UploadDue receives a value when a segment has filled up that cannot leave the disk before it is uploaded.
func (s *Store) UploadDue() <-chan struct{} { return s.tier.rolled }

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

// WithdrawConfirmations takes every record on the disk for not uploaded, so that it stays there until it is again.
func (s *Store) WithdrawConfirmations() {
	s.ConfirmUploads(func(SegmentID) int64 { return 0 }, nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.logs {
		if l.tieredEnd != 0 {
			l.tieredEnd = 0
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

// UploadNote returns what SetUploadNote last stored.
func (s *Store) UploadNote() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tier.note
}

// SetUploadNote durably keeps a few bytes for the uploader. It goes through the
// journal, so it works on a full disk, which only uploading may be able to free.
func (s *Store) SetUploadNote(ctx context.Context, note []byte) error {
	return s.durably(ctx, func() error {
		err := s.admit(nil, smallEntryBytes+int64(len(note)))
		if err == nil {
			s.tier.note = note
			s.recordOwn(entry{kind: entryNote, data: note})
		}
		return err
	})
}
