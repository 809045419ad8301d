package storage

import (
	"context"
	"errors"
	"skerry/internal/base/clock"
	"skerry/internal/base/memory"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/writer"
)

// ClusterID is the name that was given to the data directory when it was made.
func (s *Store) ClusterID() string { return s.writer.Identity.ClusterID }

// Clock returns the clock that stamps and ages all that the store holds. The store keeps its history.
func (s *Store) Clock() *clock.Clock { return s.options.Clock }

// Scale sizes the limits on the state that is kept beside the logs.
func (s *Store) Scale() memory.Scale { return s.options.Scale }

// NewID returns a positive number that no start of a writable store has returned before.
func (s *Store) NewID() int64 { return s.writer.IDs.New() }

// NewProducerID is NewID for a producer. A client may be told of it once the store is Writable.
func (s *Store) NewProducerID() int64 { return s.writer.IDs.NewProducer() }

// Log returns a log, or nil if there is none with that id.
func (s *Store) Log(id LogID) *Log {
	l := s.writer.Logs.Get(id)
	if l == nil {
		return nil
	}
	l.Lock()
	defer l.Unlock()
	return s.handle(l)
}

// handle returns the one Log that stands for a writer's log. It needs that log's lock.
func (s *Store) handle(l *writer.Log) *Log {
	if l.Handle == nil {
		l.Handle = &Log{store: s, log: l}
	}
	return l.Handle.(*Log)
}

// FinishConfiguring says that every log has had its first Configure. It returns once
// the epochs that those raised are durable, and so must come before serving.
func (s *Store) FinishConfiguring(ctx context.Context) error { return s.writer.FinishConfiguring(ctx) }

// PauseRetention keeps retention and compaction from dropping anything until resume is called.
// Called before any log is configured, it gives those who set holds time to start.
func (s *Store) PauseRetention() (resume func()) { return s.cleaner.Pause() }

// ReleaseHolds ends every hold on every log. Call it under PauseRetention, once the holders have stopped.
func (s *Store) ReleaseHolds() { s.writer.Logs.Each((*writer.Log).ReleaseHolds) }

// Readers counts the holds and the watchers on all logs, which shows whether a reader has left any behind.
func (s *Store) Readers() (holds, watchers int) {
	s.writer.Logs.Each(func(l *writer.Log) {
		h, w := l.Readers()
		holds, watchers = holds+h, watchers+w
	})
	return holds, watchers
}

// RaiseEpochs starts a leader epoch of at least that number in every log, and returns once that is durable.
// Clients that have seen another box's epochs would otherwise take this one's for stale.
func (s *Store) RaiseEpochs(ctx context.Context, number int32) error {
	for _, l := range s.writer.Logs.All() {
		_, err := s.writer.Edit(l, 0, func() (e entry.Entry, _ error) {
			if l.Epoch() < number {
				e = entry.Entry{Kind: entry.Epoch, Number: int64(number)}
			}
			return e, nil
		})
		if err != nil && !errors.Is(err, fault.ErrDeleted) {
			return err
		}
	}
	return s.Wait(ctx, s.writer.LastSeq())
}

// YieldTails gives so many bytes of the tails' memory back to the kernel, in place of what it was
// last told. It waits for records to be written out. A write that needs the memory takes it back.
func (s *Store) YieldTails(ctx context.Context, bytes int64) { s.writer.YieldTails(ctx, bytes) }

// Failed is closed when a write fails after Open, or when a disk that was too full for Open has
// room. The process should then exit: only recovery can tell what the disk holds.
func (s *Store) Failed() <-chan struct{} { return s.writer.Failed() }

// Err returns why the store takes no writes, or nil.
func (s *Store) Err() error { return s.writer.Err() }

// Writable reports whether the store can commit: no write has failed, and this start's first checkpoint is durable.
func (s *Store) Writable() bool { return s.Err() == nil && !s.writer.Health().NoCheckpointYet }
