package writer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
	"slices"
	"syscall"
)

// This file is how the cleaner, repair and the remote tier change logs. They decide under a log's own lock. Since
// the log may move on while the writer finds room, each decision is made again in a callback. A callback runs with
// the writer's and the log's locks held, so it must not block, or call the writer.

// Edit waits until the journal has room for an entry with dataBytes of data, and applies the entry that decide
// returns, if any. It returns that entry's commit without starting it, or 0 if there was no entry. A Repair entry
// shares its commit with the ledger of damage.
func (w *Writer) Edit(l *Log, dataBytes int64, decide func() (entry.Entry, error)) (Seq, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.admit(nil, entry.SmallBytes+dataBytes); err != nil {
		return 0, err
	}
	l.Lock()
	defer l.Unlock()
	if l.Deleted {
		return 0, fault.ErrDeleted
	}
	e, err := decide()
	if err != nil || e.Kind == 0 {
		return 0, err
	}
	w.recordLocked(l, e)
	if e.Kind == entry.Repair {
		w.recordLedger()
		l.WakeWatchers()
	}
	return l.LastSeq, nil
}

// Effect says what an annotation has changed.
type Effect int

// Each effect includes the one before it.
const (
	NoEffect Effect = iota
	// Stored means that the next checkpoint must store the log.
	Stored
	// Shown means that the next snapshot must show the log.
	Shown
	// Rewritten means that the next snapshot must show all of the log's segments.
	Rewritten
)

// Annotate runs a change to what checkpoints store of some logs, with no Edit in between. It makes no journal entry,
// so it is for what can be worked out again after a crash. The change is given each log and its index in the list,
// except for logs that are nil or deleted.
func (w *Writer) Annotate(logs []*Log, change func(i int, l *Log) Effect) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, l := range logs {
		if l != nil {
			w.annotate(l, func() Effect { return change(i, l) })
		}
	}
}

func (w *Writer) annotate(l *Log, change func() Effect) {
	l.Lock()
	defer l.Unlock()
	if l.Deleted {
		return
	}
	effect := change()
	if effect >= Stored {
		l.reshaped = true
		w.changes.store(l)
	}
	if effect >= Shown {
		w.Unsent.note(l)
	}
	if effect == Rewritten {
		w.Unsent.noteRewrite(l)
	}
}

// AmendLedger changes the ledger of damage, and returns once that is durable.
func (w *Writer) AmendLedger(ctx context.Context, change func(*damage.Ledger)) error {
	return w.durably(ctx, func() error {
		err := w.admit(nil, w.Damage.EntryBytes())
		if err == nil {
			w.Damage.Amend(change)
			w.recordLedger()
		}
		return err
	})
}

func (w *Writer) recordLedger() {
	w.commits.addEntry(entry.Entry{Kind: entry.Ledger, Data: w.Damage.Ledger().Encode()}, 0)
}

// UploadNote returns what SetUploadNote last stored.
func (w *Writer) UploadNote() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.uploadNote
}

// SetUploadNote keeps a few bytes for the uploader, and returns once they are durable.
func (w *Writer) SetUploadNote(ctx context.Context, note []byte) error {
	return w.durably(ctx, func() error {
		err := w.admit(nil, entry.SmallBytes+int64(len(note)))
		if err == nil {
			w.uploadNote = note
			w.commits.addEntry(entry.Entry{Kind: entry.Note, Data: note}, 0)
		}
		return err
	})
}

// LogState is a log's id and its encoded state.
type LogState struct {
	ID    segment.LogID
	State []byte
}

// Install creates logs with the given states, or moves mirrored logs on to them, and returns once that is durable.
// If one commit can hold them, a crash keeps all or none.
func (w *Writer) Install(ctx context.Context, logs []LogState) error {
	isOwn := func(s LogState) bool { return w.Logs.all[s.ID] != nil && !w.Logs.all[s.ID].Mirrored }
	return w.durably(ctx, func() error {
		for len(logs) > 0 {
			n, size := oneCommitOf(logs, w.Limits.ChangeBytes)
			if err := w.admit(nil, size); err != nil {
				return fmt.Errorf("log %x: %w", int64(logs[0].ID), err)
			}
			if slices.ContainsFunc(logs, isOwn) {
				return errors.New("the data directory has logs of its own with the same ids")
			}
			for _, s := range logs[:n] {
				l := cmp.Or(w.Logs.all[s.ID], w.newLog(s.ID))
				l.Lock()
				if len(l.Segments) == 0 {
					w.recordLocked(l, entry.Entry{Kind: entry.Create})
				}
				w.recordLocked(l, entry.Entry{Kind: entry.Adopt, Data: s.State})
				l.Unlock()
			}
			logs = logs[n:]
		}
		return nil
	})
}

// oneCommitOf returns how many of the logs one commit takes, which is at least one, and the commit's size.
func oneCommitOf(logs []LogState, limit int64) (n int, size int64) {
	for ; n < len(logs); n++ {
		more := 2*entry.SmallBytes + int64(len(logs[n].State))
		if n > 0 && size+more > limit {
			break
		}
		size += more
	}
	return n, size
}

// AwaitFinal returns once a checkpoint has made a sealed segment final, or the segment has left its log.
func (w *Writer) AwaitFinal(ctx context.Context, seg *segment.Segment) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for !seg.Final && !seg.Retired() {
		if err := errors.Join(w.failure, ctx.Err()); err != nil {
			return err
		}
		if w.reserveSpent { // No checkpoint can come, and asking for one would spin.
			return fmt.Errorf("checkpoints wait for room: %w", syscall.ENOSPC)
		}
		w.checkpointer.request()
		w.progress.Wait()
	}
	return w.failure
}

// DropTail frees the tail of a final segment, whose partial block may have been read from damage.
func (w *Writer) DropTail(seg *segment.Segment) {
	w.mu.Lock()
	defer w.mu.Unlock()
	seg.Tail.Drop()
}
