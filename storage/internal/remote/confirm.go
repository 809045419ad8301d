package remote

import (
	"context"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/space"
	"skerry/storage/internal/writer"
)

// Confirmations make no journal entry, since the uploader says them again after each start.

// ConfirmUploads says how much of each segment's data the remote tier holds for good, along with the indexes of
// that data. Held must not call the store. Only, if not nil, is a snapshot outside of which nothing has changed.
func (t *Tier) ConfirmUploads(held func(segment.ID) int64, only *Snapshot) {
	if only == nil {
		t.writer.Annotate(t.writer.Logs.All(), func(_ int, l *writer.Log) writer.Effect { return confirm(l, 0, held) })
		return
	}
	only.annotateEach(func(l *writer.Log, image *LogImage) writer.Effect {
		return confirm(l, l.HeadFor(image.From), held)
	})
}

func (snap *Snapshot) annotateEach(change func(*writer.Log, *LogImage) writer.Effect) {
	w, logs := snap.tier.writer, make([]*writer.Log, len(snap.Logs))
	for i := range snap.Logs {
		logs[i] = w.Logs.Get(snap.Logs[i].ID)
	}
	w.Annotate(logs, func(i int, l *writer.Log) writer.Effect { return change(l, &snap.Logs[i]) })
}

// confirm sets how much is uploaded of each local segment, from the head at an index on.
func confirm(l *writer.Log, first int, held func(segment.ID) int64) (effect writer.Effect) {
	var bytes int64
	for i := first; i < len(l.Segments); i++ {
		seg := l.Segments[i]
		if seg.Remote {
			continue // Asking about those would hold the writer up for longer as history grows.
		}
		if seg.JoinAt == 0 {
			bytes = held(seg.ID())
		} else if head := l.Segments[i-1]; head.Remote {
			bytes = held(head.ID())
		}
		uploaded := min(max(bytes-seg.JoinAt, 0), seg.Size())
		if uploaded < seg.Uploaded {
			effect = writer.Rewritten
		} else if uploaded > seg.Uploaded {
			effect = max(effect, writer.Stored)
		}
		seg.Uploaded = uploaded
	}
	return effect
}

func setTieredEnd(l *writer.Log, end int64) writer.Effect {
	if l.TieredEnd == end {
		return writer.NoEffect
	}
	l.TieredEnd = end
	return writer.Stored
}

// ConfirmWhole says that the remote tier holds everything of the snapshot.
func (snap *Snapshot) ConfirmWhole() {
	snap.annotateEach(func(l *writer.Log, image *LogImage) writer.Effect { return setTieredEnd(l, image.end) })
}

// Settle says that the remote tier holds all of the snapshot and nothing that it lacks, so that later snapshots may
// leave all of that out.
func (snap *Snapshot) Settle() {
	ids := make([]segment.LogID, len(snap.Logs))
	for i := range snap.Logs {
		ids[i] = snap.Logs[i].ID
	}
	snap.tier.writer.Unsent.Settle(snap.number, ids)
}

// WithdrawConfirmations takes every record on the disk for not uploaded, so that it stays there until it is again.
func (t *Tier) WithdrawConfirmations() {
	t.writer.Annotate(t.writer.Logs.All(), func(_ int, l *writer.Log) writer.Effect {
		return max(confirm(l, 0, func(segment.ID) int64 { return 0 }), setTieredEnd(l, 0))
	})
}

// Disown asks whether the remote tier may drop a segment that a snapshot does not name. It may, unless it has the
// only copy of records that a log still has.
func (t *Tier) Disown(id segment.ID) bool {
	var onlyCopy bool
	t.writer.Annotate([]*writer.Log{t.writer.Logs.Get(id.Log)}, func(_ int, l *writer.Log) writer.Effect {
		chain := l.Chain(id)
		if onlyCopy = len(chain) > 0 && chain[0].Remote; onlyCopy || len(chain) == 0 {
			return writer.NoEffect
		}
		for _, seg := range chain {
			seg.Uploaded = 0
		}
		return writer.Rewritten
	})
	return !onlyCopy
}

// UploadDue receives a value when a segment has filled up that cannot leave the disk before it is uploaded.
func (t *Tier) UploadDue() <-chan struct{} { return t.writer.UploadDue }

// ResendAll has snapshots be complete until one is settled, for a remote tier that may not hold what it did.
func (t *Tier) ResendAll() { t.writer.Unsent.Forget() }

// AllowEviction says whether what ConfirmUploads has said can still be relied on, so that a disk
// short of space may give up its copies. Until the first call it does not.
func (t *Tier) AllowEviction(allowed bool) {
	eviction := space.EvictionForbidden
	if allowed {
		eviction = space.EvictionAllowed
	}
	t.writer.Space.Update(func(s *space.State) { s.Eviction = eviction })
}

// UploadNote returns what SetUploadNote last stored.
func (t *Tier) UploadNote() []byte { return t.writer.UploadNote() }

// SetUploadNote durably keeps a few bytes for the uploader. It goes through the
// journal, so it works on a full disk, which only uploading may be able to free.
func (t *Tier) SetUploadNote(ctx context.Context, note []byte) error {
	return t.writer.SetUploadNote(ctx, note)
}
