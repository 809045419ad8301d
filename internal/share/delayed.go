package share

import (
	"context"
	"errors"
	"time"

	"skerry/internal/settings"
	"skerry/internal/share/delays"
	"skerry/internal/share/window"
	"skerry/protocol"
	"skerry/storage"
)

const (
	// stepBytes of delayed records are moved at a time, so that no chore keeps the others waiting.
	stepBytes = 512 << 10
	// fewCopies may be in a window even past maxSpans, so that every queue moves.
	fewCopies = 16
	// These pauses let records that trickle in, or come due one by one, share a write.
	siftPause, promotePause = 20 * time.Millisecond, 10 * time.Millisecond
	// Merging rests for mergePause after each promotion that leaves records later than lateAfter.
	lateAfter, mergePause = 100 * time.Millisecond, 250 * time.Millisecond
	// clockCheck is the longest sleep for a due time, as the wall clock may be set meanwhile.
	clockCheck = 5 * time.Second
)

// shelfConfig keeps all until it is trimmed, which frees whole segments.
var shelfConfig = storage.LogConfig{SegmentBytes: 16 << 20}

// Scheduled says that a partition has been given a batch with delayed or expiring
// records, up to an offset. Its queues then copy the delayed ones, whether or not anyone consumes.
func (c *Coordinator) Scheduled(p Partition, last int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, q := range c.readers[p] {
		q.mu.Lock()
		q.siftTo = max(q.siftTo, last+1)
		q.changed()
		q.mu.Unlock()
	}
}

// A sifter gathers the delayed records of some batches.
type sifter struct {
	window.Sifting
	filter   protocol.HeaderFilter
	entries  []delays.Entry
	bytes    int
	filtered int64
}

// sift copies delayed records from the partition to the index, ahead of the consumers.
func (q *queue) sift(ctx context.Context, group *settings.Group) (pause time.Duration, err error) {
	bounds := q.log.Bounds()
	q.mu.Lock()
	q.follow(q.c.now(), bounds)
	from, to, index := q.window.Sifted, q.siftTo, q.index.Clone()
	q.mu.Unlock()

	s := sifter{Sifting: window.Sifting{From: from, To: from, Clear: from}, filter: group.Filter}
	if err := q.gather(&s, group.ReadCommitted); err != nil {
		return 0, err
	}
	if s.To == from || s.To >= to {
		pause = siftPause
	}
	note := func(w *window.Window) {
		w.Sift(s.Sifting)
		w.Totals.Filtered += s.filtered
	}
	if len(s.entries) > 0 {
		return pause, q.shelve(ctx, delays.Fresh, index.Add(s.entries), &index, note)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if note(&q.window); s.To > from {
		q.markUnsaved(q.c.now())
		q.wakeHead()
	}
	return pause, nil
}

func (q *queue) gather(s *sifter, committed bool) error {
	if s.From >= q.log.Bounds().End {
		return nil
	}
	r, err := read(q.log, s.From, maxReadBytes, committed)
	defer r.Records.Release()
	for err == nil && r.more() && s.bytes < stepBytes {
		var b located
		switch b, err = r.next(); {
		case err != nil:
		case b.void:
			s.pass(b.last+1, true)
		case !b.scheduled:
			s.pass(b.last+1, false)
		default:
			err = q.c.load(r, b, s.siftBatch)
		}
	}
	return err
}

// pass moves on to an offset, over records that are all delayed or void, or not.
func (s *sifter) pass(to int64, clear bool) {
	if clear && s.Clear == s.To {
		s.Clear, s.DelayedBelowClear = to, s.Delayed
	}
	s.To = to
}

// siftBatch takes a batch from To on, and may stop within it.
func (s *sifter) siftBatch(batch protocol.Batch) error {
	const maxGlances = stepBytes / protocol.BatchHeaderSize
	var glances []protocol.Glance
	if err := batch.Glances(s.filter, func(g protocol.Glance) bool {
		if g.Offset >= s.To {
			glances = append(glances, g)
		}
		return len(glances) < maxGlances
	}); err != nil {
		return err
	}
	whole := len(glances) < maxGlances
	var current protocol.Glance
	err := batch.Select(func(offset, _ int64) bool {
		if len(glances) == 0 || glances[0].Offset != offset {
			return false
		}
		current, glances = glances[0], glances[1:]
		delayed := current.DeliverAt != 0
		if delayed {
			s.Delayed++
		}
		if delayed && !current.Matches {
			s.filtered++
		}
		s.pass(offset+1, delayed)
		return delayed && current.Matches
	}, func(r protocol.Record) bool {
		e := delays.Entry{Due: current.DeliverAt, Source: r.Offset, Batch: batch.Alone(r)}
		s.entries, s.bytes = append(s.entries, e), s.bytes+len(e.Batch)
		return s.bytes < stepBytes
	})
	if whole && len(glances) == 0 {
		s.pass(batch.LastOffset()+1, true)
	} else {
		s.bytes = max(s.bytes, stepBytes) // the next step goes on from here
	}
	return err
}

// copyRoom is the window's CopyRoom, within the limit on all windows. It needs the lock.
func (q *queue) copyRoom(group *settings.Group) int64 {
	room := q.window.CopyRoom(policyOf(group))
	if shared := maxSpans - q.c.spans.Load(); shared < room {
		return min(room, max(shared, fewCopies-q.window.Count().Copies, 0))
	}
	return room
}

// promote moves the records that are due from the index to the window. Their copies stay where they are.
func (q *queue) promote(ctx context.Context, group *settings.Group) (pause time.Duration, err error) {
	q.mu.Lock()
	room, index := q.copyRoom(group), q.index.Clone()
	waiting := index.Len()
	q.mu.Unlock()
	now := q.c.deadlines()
	due, err := index.Take(q.readShelf, now, room, 4*stepBytes)
	if err != nil || index.Len() == waiting {
		return promotePause, err
	}
	if index.NextDue() > now {
		pause = promotePause
	}
	if index.NextDue() < now-lateAfter.Milliseconds() && !index.Full() {
		q.postpone(mergeIndex, mergePause)
	}
	return pause, q.shelve(ctx, 0, nil, &index, func(w *window.Window) {
		w.Totals.Lost += waiting - index.Len() - int64(len(due))
		for _, e := range due {
			w.Admit(e.Source, window.Copy{Shelf: e.Shelf, Offset: e.Offset})
		}
	})
}

func (q *queue) merge(ctx context.Context, _ *settings.Group) (pause time.Duration, err error) {
	q.mu.Lock()
	index := q.index.Clone()
	q.mu.Unlock()
	waiting := index.Len()
	pages, err := index.Merge(q.readShelf, 2*stepBytes)
	if err != nil {
		return 0, err
	}
	return 0, q.shelve(ctx, delays.Merged, pages, &index, func(w *window.Window) { w.Totals.Lost += waiting - index.Len() })
}

// shelve stores a new index with its new pages and the window's part, all or none.
// It waits for new pages, as only what is durable can be read.
func (q *queue) shelve(ctx context.Context, shelf uint8, pages []delays.Page, index *delays.Index, edit func(*window.Window)) error {
	if q.shelf(delays.Fresh) == nil {
		if _, err := q.update(q.createShelves); err != nil {
			return err
		}
	}
	seq, err := q.update(func(s *state, change *storage.Change) error {
		for _, page := range pages {
			change.Append(q.c.store.Log(s.shelves[shelf]), protocol.NewBatch(q.c.store.Clock().Now(), page...))
		}
		s.index = *index
		edit(&s.window)
		return nil
	})
	if err != nil || len(pages) == 0 {
		return err
	}
	return q.c.store.Wait(ctx, seq)
}

func (q *queue) createShelves(s *state, change *storage.Change) error {
	for _, shelf := range []uint8{delays.Fresh, delays.Merged} {
		s.shelves[shelf] = storage.LogID(q.c.store.NewID())
		change.Create(s.shelves[shelf], shelfConfig)
	}
	return nil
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
		if log := q.c.store.Log(s.shelves[shelf]); floor > log.Bounds().Start {
			change.Trim(log, floor)
		}
	}
}

// shelf returns nil if the queue has no index.
func (q *queue) shelf(shelf uint8) *storage.Log {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.c.store.Log(q.shelves[shelf])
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
