package share

import (
	"context"
	"errors"
	"fmt"

	"skerry/internal/coordinator/share/delays"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
	"skerry/storage"
)

// levelConfig is the configuration of the logs of a queue's index. They keep everything until they are trimmed, which
// frees whole segments. They hold copies of the topic's records, so they are uploaded only if the topic is.
func (q *queue) levelConfig() storage.LogConfig {
	topic := q.env.topics.Topic(q.topic)
	return storage.LogConfig{SegmentBytes: 16 << 20, LocalOnly: topic == nil || topic.Log.LocalOnly}
}

// resumeLevels ends a queue's recovery. A queue that has an index may have delayed records that are not in it yet.
func (q *queue) resumeLevels() error {
	for _, id := range q.levels {
		if id == 0 {
			continue
		}
		level := q.env.store.Log(id)
		if level == nil {
			return fmt.Errorf("its delayed records are in log %d, which the data directory does not have", id)
		}
		level.Configure(q.levelConfig())
		if q.log != nil {
			q.indexTo = q.log.Bounds().End
		}
	}
	return nil
}

// storeIndex stores a new index, its new pages and an edit of the window atomically. It waits for the pages to be
// durable, as they cannot be read before.
func (q *queue) storeIndex(
	ctx context.Context, level uint8, pages []delays.Page, index *delays.Index, edit func(*window.Window),
) error {
	if err := q.ensureLevels(); err != nil {
		return err
	}
	seq, err := q.update(func(s *state, change *storage.Change) error {
		for _, id := range s.levels[delays.Fresh:] {
			q.env.store.Log(id).Configure(q.levelConfig()) // The topic's settings may have changed.
		}
		for _, page := range pages {
			change.Append(q.env.store.Log(s.levels[level]), protocol.NewBatch(q.env.store.Clock().Now(), page...))
		}
		s.index = *index
		edit(&s.window)
		return nil
	})
	if err != nil || len(pages) == 0 {
		return err
	}
	return q.env.store.Wait(ctx, seq)
}

func (q *queue) ensureLevels() error {
	if q.levelLog(delays.Fresh) != nil {
		return nil
	}
	_, err := q.update(func(s *state, change *storage.Change) error {
		if s.levels[delays.Fresh] != 0 { // another caller came first
			return nil
		}
		for _, level := range []uint8{delays.Fresh, delays.Merged} {
			s.levels[level] = storage.LogID(q.env.store.NewID())
			change.Create(s.levels[level], q.levelConfig())
		}
		return nil
	})
	return err
}

// trimLevels frees, in the change that stores a state, what that state no longer needs. It needs the lock.
func (q *queue) trimLevels(s *state, change *storage.Change) {
	if q.levels[delays.Fresh] == 0 {
		return
	}
	for _, level := range []uint8{delays.Fresh, delays.Merged} {
		floor := s.floor(level)
		if log := q.env.store.Log(s.levels[level]); floor > log.Bounds().Start {
			change.Trim(log, floor)
		}
	}
}

// floor returns the first offset of a level's log that the state needs.
func (s *state) floor(level uint8) int64 {
	floor := s.index.Floor(level)
	for _, span := range s.window.Spans() {
		if span.Copy.Level == level {
			floor = min(floor, span.Copy.Offset)
		}
	}
	return floor
}

// levelLog returns the log of one level of the queue's index, or nil if the queue has no index.
func (q *queue) levelLog(level uint8) *storage.Log {
	q.mu.LockDuringWrite()
	defer q.mu.Unlock()
	return q.env.store.Log(q.levels[level])
}

// readLevel returns the entries of a level from an offset to the end of its page.
func (q *queue) readLevel(level uint8, offset int64) ([]delays.Entry, error) {
	log := q.levelLog(level)
	if log == nil {
		return nil, errQueueClosed
	}
	r, err := log.Read(offset, 0, true)
	defer r.Records.Release()
	if offset < r.Start { // Damage has destroyed the later state, which trimmed the log.
		return delays.Lost(level, offset, r.Start), nil
	}
	if err != nil {
		return nil, err
	}
	if r.Records.Len() == 0 {
		return nil, errPending
	}
	page := make(protocol.Batch, r.Records.Len())
	if err := r.Records.ReadAt(page, 0); err != nil {
		return nil, err
	}
	if page.Count() == 0 {
		return delays.Lost(level, offset, page.LastOffset()+1), nil
	}
	entries, err := delays.AppendEntries(nil, page, level, offset)
	if err == nil && (len(entries) == 0 || entries[0].Offset != offset) {
		err = errors.New("the index of delayed records lacks an entry")
	}
	return entries, err
}

// readCopies reads the first of some copies, as many as fit.
func (q *queue) readCopies(copies []window.Span, maxBytes int, atLeastOne bool) (entries []delays.Entry, err error) {
	const maxPages = 128
	seen := map[window.Copy]delays.Entry{}
	pages := 0
	for _, span := range copies {
		if _, has := seen[span.Copy]; !has {
			if pages++; pages > maxPages {
				break
			}
			page, err := q.readLevel(span.Copy.Level, span.Copy.Offset)
			if err != nil {
				return entries, err
			}
			for _, e := range page {
				seen[window.Copy{Level: e.Level, Offset: e.Offset}] = e
			}
		}
		e := seen[span.Copy]
		e.Source = span.First // which a lost one does not know
		if maxBytes -= len(e.Batch); maxBytes < 0 && (!atLeastOne || len(entries) > 0) {
			break
		}
		entries = append(entries, e)
	}
	return entries, nil
}
