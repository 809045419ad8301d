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

// shelfConfig keeps all until it is trimmed, which frees whole segments. The shelves hold
// copies of the topic's records, so they are uploaded only if the topic is.
func (q *queue) shelfConfig() storage.LogConfig {
	topic := q.env.topics.Topic(q.topic)
	return storage.LogConfig{SegmentBytes: 16 << 20, LocalOnly: topic == nil || topic.Log.LocalOnly}
}

// resumeShelves ends recovery. A queue that has shelves may have delayed records yet to copy.
func (q *queue) resumeShelves() error {
	for _, id := range q.shelves {
		if id == 0 {
			continue
		}
		shelf := q.env.store.Log(id)
		if shelf == nil {
			return fmt.Errorf("its delayed records are in log %d, which the data directory does not have", id)
		}
		shelf.Configure(q.shelfConfig())
		if q.log != nil {
			q.siftTo = q.log.Bounds().End
		}
	}
	return nil
}

// shelve stores a new index with its new pages and the window's part, all or none.
// It waits for new pages, as only what is durable can be read.
func (q *queue) shelve(ctx context.Context, shelf uint8, pages []delays.Page, index *delays.Index, edit func(*window.Window)) error {
	if err := q.ensureShelves(); err != nil {
		return err
	}
	seq, err := q.update(func(s *state, change *storage.Change) error {
		for _, id := range s.shelves[delays.Fresh:] {
			q.env.store.Log(id).Configure(q.shelfConfig()) // The topic's settings may have changed.
		}
		for _, page := range pages {
			change.Append(q.env.store.Log(s.shelves[shelf]), protocol.NewBatch(q.env.store.Clock().Now(), page...))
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

func (q *queue) ensureShelves() error {
	if q.shelf(delays.Fresh) != nil {
		return nil
	}
	_, err := q.update(func(s *state, change *storage.Change) error {
		if s.shelves[delays.Fresh] != 0 { // another caller came first
			return nil
		}
		for _, shelf := range []uint8{delays.Fresh, delays.Merged} {
			s.shelves[shelf] = storage.LogID(q.env.store.NewID())
			change.Create(s.shelves[shelf], q.shelfConfig())
		}
		return nil
	})
	return err
}

// trimShelves frees, in the change that stores a state, what that state no longer needs. It needs the lock.
func (q *queue) trimShelves(s *state, change *storage.Change) {
	if q.shelves[delays.Fresh] == 0 {
		return
	}
	for _, shelf := range []uint8{delays.Fresh, delays.Merged} {
		floor := s.index.Floor(shelf)
		for _, span := range s.window.Spans() {
			if span.Copy.Shelf == shelf {
				floor = min(floor, span.Copy.Offset)
			}
		}
		if log := q.env.store.Log(s.shelves[shelf]); floor > log.Bounds().Start {
			change.Trim(log, floor)
		}
	}
}

// shelf returns nil if the queue has no index.
func (q *queue) shelf(shelf uint8) *storage.Log {
	q.mu.LockAtOnce()
	defer q.mu.Unlock()
	return q.env.store.Log(q.shelves[shelf])
}

// readShelf returns the rest of the page with an offset.
func (q *queue) readShelf(shelf uint8, offset int64) ([]delays.Entry, error) {
	log := q.shelf(shelf)
	if log == nil {
		return nil, errGone
	}
	r, err := log.Read(offset, 0, true)
	defer r.Records.Release()
	if offset < r.Start { // the state that had moved on is lost
		return delays.Lost(shelf, offset, r.Start), nil
	}
	if err != nil {
		return nil, err
	}
	if r.Records.Len() == 0 {
		return nil, errNotYet
	}
	page := make(protocol.Batch, r.Records.Len())
	if err := r.Records.ReadAt(page, 0); err != nil {
		return nil, err
	}
	if page.Count() == 0 {
		return delays.Lost(shelf, offset, page.LastOffset()+1), nil
	}
	entries, err := delays.AppendEntries(nil, page, shelf, offset)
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
			page, err := q.readShelf(span.Copy.Shelf, span.Copy.Offset)
			if err != nil {
				return entries, err
			}
			for _, e := range page {
				seen[window.Copy{Shelf: e.Shelf, Offset: e.Offset}] = e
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
