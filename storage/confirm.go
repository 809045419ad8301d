package storage

import "context"

// UploadDue receives a value when a segment has filled up that cannot leave the disk before it is uploaded.
func (s *Store) UploadDue() <-chan struct{} { return s.tier.rolled }

// ConfirmUploads says how much of each segment's data the second tier holds for good,
// along with the indexes of that data. Held is called under the store's lock.
// Only, if not nil, is a snapshot outside of which nothing has changed there.
func (s *Store) ConfirmUploads(held func(SegmentID) int64, only *Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if only == nil {
		for _, l := range s.logs {
			l.confirm(0, held)
		}
		return
	}
	for i := range only.Logs {
		if l := s.logs[only.Logs[i].ID]; l != nil {
			l.confirm(l.headFor(only.Logs[i].From), held)
		}
	}
}

// confirm starts at the index of a head.
func (l *Log) confirm(first int, held func(SegmentID) int64) {
	var bytes int64
	for i := first; i < len(l.segments); i++ {
		seg := l.segments[i]
		if seg.remote {
			continue // so the lock is not held for longer as history grows
		}
		if seg.origin == 0 {
			bytes = held(seg.id())
		} else if head := l.segments[i-1]; head.remote {
			bytes = held(head.id())
		}
		uploaded := min(max(bytes-seg.origin, 0), seg.size())
		if uploaded < seg.uploaded {
			l.store.tier.unsent.noteRewrite(l)
		}
		if uploaded != seg.uploaded {
			seg.uploaded = uploaded
			l.noteConfirmation()
		}
	}
}

// noteConfirmation makes no journal entry, since the next ConfirmUploads says it again.
func (l *Log) noteConfirmation() {
	u := &l.store.tier.unsent
	u.paused = true
	l.store.changes.noteLog(l)
	u.paused = false
}

// ConfirmWhole says that the second tier holds everything of the snapshot.
func (snap *Snapshot) ConfirmWhole() {
	s := snap.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range snap.Logs {
		if l := s.logs[snap.Logs[i].ID]; l != nil && l.tieredEnd != snap.Logs[i].end {
			l.tieredEnd = snap.Logs[i].end
			l.noteConfirmation()
		}
	}
}

// WithdrawConfirmations takes every record on the disk for not uploaded, so that it stays there until it is again.
func (s *Store) WithdrawConfirmations() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.logs {
		if l.confirm(0, func(SegmentID) int64 { return 0 }); l.tieredEnd != 0 {
			l.tieredEnd = 0
			l.noteConfirmation()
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
	s.tier.unsent.noteRewrite(l)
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
