package share

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/internal/broker/committed"
	"skerry/internal/coordinator/share/delays"
	"skerry/internal/coordinator/share/window"
	"skerry/protocol"
	"skerry/storage"
)

const (
	// minReadBytes and maxReadBytes bound a read, which is sized for the records that are wanted.
	minReadBytes, maxReadBytes = 16 << 10, 1 << 20
	// maxReads bounds the reads at one queue, so that a fetch gets to its other queues and to its timeout.
	maxReads = 64
	// maxCopyBytes bounds the delayed records that one response holds in memory. One record always fits.
	maxCopyBytes = 128 << 10
)

// An acquisition is one attempt of a fetch to take records from one queue.
type acquisition struct {
	*fetch
	q     *queue
	grant window.Grant
	full  bool // the answer has no room for the next batch
}

// acquire takes what a queue has for the fetch: delayed records that are due, or else the partition's own.
// One answer never has both, as a client expects its batches in order and without overlap.
func (f *fetch) acquire(q *queue, bounds storage.Bounds) error {
	a := acquisition{fetch: f, q: q, grant: window.Grant{
		Now: f.c.now(), Policy: policyOf(f.settings), Member: f.request.Member,
		Room: f.request.MaxRecords - f.records, Strict: f.request.Strict,
	}}
	q.mu.Lock()
	q.follow(a.grant.Now, bounds)
	closed, copies := q.closed, q.window.WantedCopies(&a.grant)
	a.grant.NoFresh = q.spans > 0 && f.c.env.spans.Load() > maxSpans
	q.mu.Unlock()
	if closed {
		return errQueueClosed
	}
	err := a.takeCopies(copies)
	if (err == nil || errors.Is(err, errPending)) && len(a.grant.Acquired) == 0 {
		err = cmp.Or(a.takeLogged(bounds.End), err)
	}
	if len(a.grant.Acquired) > 0 {
		f.result(q.Partition).Acquired = a.grant.Acquired
		f.records = f.request.MaxRecords - a.grant.Room
		return nil // the next fetch will meet the error
	}
	switch {
	case errors.Is(err, errPending), a.grant.NoFresh:
		f.retryIn = arrivalPoll
	case errors.Is(err, kerr.OffsetOutOfRange): // the log's start has just moved
		f.retryIn = 0
	case err != nil && protocol.ErrorCode(err) == kerr.UnknownServerError.Code:
		f.c.shell.Warn("cannot read for a share group", q.attributes("err", err)...)
		return kerr.KafkaStorageError
	default:
		return err
	}
	return nil
}

// offer lets the window decide, under the queue's lock.
func (a *acquisition) offer(decide func(*window.Window)) error {
	q := a.q
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return errQueueClosed
	}
	a.grant.Now = a.c.now()
	start, totals := q.window.Start(), q.window.Totals
	decide(&q.window)
	totals.Delivered = q.window.Totals.Delivered
	if q.window.Totals != totals || q.window.Start() > start {
		q.markUnsaved(a.grant.Now)
	}
	if a.grant.Unindexed {
		q.indexTo = max(q.indexTo, q.log.Bounds().End)
	}
	q.changed()
	return nil
}

func (a *acquisition) takeLogged(end int64) error {
	for range maxReads {
		a.q.mu.Lock()
		offset, wanted := a.q.window.Wanted(&a.grant)
		size := int64(a.q.recordBytes) * a.grant.Room
		a.q.mu.Unlock()
		if !wanted || offset >= end || a.full {
			return nil
		}
		r, err := read(a.q.log, offset, int(min(minReadBytes+size, maxReadBytes)), a.settings.ReadCommitted)
		if err != nil || !r.HasNext() {
			return err
		}
		if err := a.takeFrom(r, offset); err != nil {
			return err
		}
	}
	a.retryIn = 0
	return nil
}

// takeFrom offers the window as many of the batches that were read as the fetch has room for. It releases them,
// unless the response needs any.
func (a *acquisition) takeFrom(r *committed.Reader, offset int64) error {
	batches, verdicts, err := a.classifyBatches(r, offset)
	var needed []bool
	if len(batches) > 0 {
		err = a.offer(func(w *window.Window) {
			needed = w.Offer(&a.grant, verdicts)
			last := batches[len(batches)-1]
			a.q.recordBytes = 1 + last.To/int(last.Last-batches[0].First+1)
		})
	}
	if !slices.Contains(needed, true) {
		r.Records.Release()
		return err
	}
	a.reads = append(a.reads, r.Records)
	result := a.result(a.q.Partition)
	for i := 0; i < len(needed); i++ {
		if !needed[i] {
			continue
		}
		from := batches[i].From
		for i+1 < len(needed) && needed[i+1] {
			i++
		}
		result.Records = append(result.Records, r.Records.Slice(from, batches[i].To))
		a.bytes += batches[i].To - from
	}
	return nil
}

// classifyBatches classifies batches until they hold as many records or bytes as the fetch wants.
func (a *acquisition) classifyBatches(
	r *committed.Reader, offset int64,
) (batches []committed.Batch, verdicts [][]window.Range, err error) {
	records, bytes := int64(0), a.bytes
	for r.HasNext() && records < a.grant.Room && !a.full {
		b, err := r.Next()
		if err != nil {
			return batches, verdicts, err
		}
		if a.full = bytes > 0 && bytes+b.To-b.From > a.request.MaxBytes; a.full {
			break
		}
		ranges, whole, err := a.c.env.classify(r, b, offset, a.settings)
		if err != nil {
			return batches, verdicts, err
		}
		before := records
		for _, s := range ranges {
			if s.Verdict == window.Deliver {
				records += s.Last - s.First + 1
			}
		}
		if records > before {
			bytes += b.To - b.From
		}
		batches, verdicts, offset = append(batches, b), append(verdicts, ranges), b.Last+1
		if !whole {
			a.full, a.retryIn = true, 0
		}
	}
	return batches, verdicts, nil
}

func (a *acquisition) takeCopies(copies []window.Span) error {
	if len(copies) == 0 {
		return nil
	}
	entries, err := a.q.readCopies(copies, min(maxCopyBytes, a.request.MaxBytes)-a.bytes, a.bytes == 0)
	if len(entries) == 0 {
		return err
	}
	slices.SortFunc(entries, func(a, b delays.Entry) int { return cmp.Compare(a.Source, b.Source) })
	now := a.c.env.deadlines()
	verdicts := make([]window.Verdict, len(entries))
	for i, e := range entries {
		if e.IsLost() {
			verdicts[i] = window.Damaged
		} else if err := protocol.Batch(e.Batch).Summaries(a.settings.Filter, func(g protocol.Summary) bool {
			verdicts[i] = verdictOn(g, now)
			return true
		}); err != nil {
			return err
		}
	}
	var taken []byte
	err = a.offer(func(w *window.Window) {
		for i, e := range entries {
			if w.OfferCopy(&a.grant, window.Range{First: e.Source, Last: e.Source, Verdict: verdicts[i]}) {
				taken = append(taken, e.Batch...)
			}
		}
	})
	a.retryIn = 0
	if taken != nil {
		a.result(a.q.Partition).Copies = taken
		a.bytes += len(taken)
	}
	return err
}
