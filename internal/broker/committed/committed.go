// Package committed reads a log for the broker's own readers, such as share groups and forwarding.
//
// The store returns the batches of aborted transactions along with the others, and lists those transactions, as a
// Fetch response does. A Kafka client drops such batches itself. The broker's own readers use a [Reader], which
// marks them, or [Each], which visits only committed records.
//
// The package is apart from package broker because package broker imports those readers.
package committed

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"skerry/internal/base/retry"
	"skerry/protocol"
	"skerry/storage"
)

const (
	// headerReadBytes is read at a time for headers, so that small batches share a read.
	headerReadBytes = 4 << 10
	eachReadBytes   = 256 << 10
	bucketPoll      = 50 * time.Millisecond
)

var errDamaged = errors.New("a batch of the log is damaged")

// A Reader walks the batches of one read. It loads only their headers, unless [Reader.LoadAll] is called.
// The caller must release its Records.
type Reader struct {
	storage.ReadResult
	size, next int    // the size of the records, and the position of the next batch in them
	loaded     []byte // the part of the records that is in memory
	loadedFrom int
	loadedAll  bool
	aborting   map[int64]bool // the producers whose transaction at the next batch was aborted
}

// A Batch describes one batch of a read.
type Batch struct {
	From, To    int   // its position in the Reader's Records
	First, Last int64 // its offsets
	// Scheduled means that it has delayed or expiring records.
	Scheduled bool
	// Skip means that it has nothing for a consumer: it is aborted, a marker or empty.
	Skip bool
	// Lost means that it stands in for records that were lost to damage.
	Lost bool
}

// NewReader takes the results of a log's Read or ReadCommitted. Only the latter lets it mark aborted batches.
func NewReader(read storage.ReadResult, err error) (*Reader, error) {
	slices.SortFunc(read.Aborted, func(a, b protocol.AbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return &Reader{ReadResult: read, size: read.Records.Len()}, err
}

// LoadAll copies every batch into buf, which must have the size of the Records, and releases the Records.
// Next then also verifies each checksum.
func (r *Reader) LoadAll(buf []byte) error {
	defer r.Records.Release()
	r.loaded, r.loadedFrom, r.loadedAll = buf, 0, true
	if len(buf) == 0 {
		return nil
	}
	return r.Records.ReadAt(buf, 0)
}

// HasNext reports whether the read has another batch.
func (r *Reader) HasNext() bool { return r.next < r.size }

// Next describes the next batch.
func (r *Reader) Next() (Batch, error) {
	if !r.loadedAll && r.next+protocol.BatchHeaderSize > r.loadedFrom+len(r.loaded) {
		n := min(headerReadBytes, r.size-r.next)
		r.loaded, r.loadedFrom = slices.Grow(r.loaded[:0], n)[:n], r.next
		if err := r.Records.ReadAt(r.loaded, r.loadedFrom); err != nil {
			r.loaded = nil
			return Batch{}, err
		}
	}
	header := protocol.Batch(r.loaded[r.next-r.loadedFrom:])
	switch {
	case len(header) < protocol.BatchHeaderSize, header.Size() < protocol.BatchHeaderSize,
		header.Size() > r.size-r.next:
		return Batch{}, errDamaged
	case r.loadedAll && !header.ChecksumOK():
		return Batch{}, errDamaged
	}
	b := Batch{
		From: r.next, To: r.next + header.Size(), First: header.BaseOffset(), Last: header.LastOffset(),
		Scheduled: header.IsScheduled(), Lost: header.IsGap(),
		Skip: r.isAborted(header) || header.IsControl() || header.Count() == 0,
	}
	r.next = b.To
	return b, nil
}

// isAborted must see every batch in order, because a marker ends its producer's aborted transaction.
func (r *Reader) isAborted(header protocol.Batch) bool {
	for ; len(r.Aborted) > 0 && r.Aborted[0].FirstOffset <= header.LastOffset(); r.Aborted = r.Aborted[1:] {
		if r.aborting == nil {
			r.aborting = map[int64]bool{}
		}
		r.aborting[r.Aborted[0].ProducerID] = true
	}
	if header.IsControl() {
		delete(r.aborting, header.ProducerID())
	}
	return header.IsTransactional() && r.aborting[header.ProducerID()]
}

// Loaded returns a batch if all of it is in memory, and otherwise nil.
// Unless LoadAll was called, the result is valid only until the next call of Next.
func (r *Reader) Loaded(b Batch) protocol.Batch {
	if b.From < r.loadedFrom || b.To > r.loadedFrom+len(r.loaded) {
		return nil
	}
	return r.loaded[b.From-r.loadedFrom : b.To-r.loadedFrom]
}

// Each visits a log's committed records from one offset up to another, until visit returns false. It returns the
// offset of the record at which visit did so, or else the end. It waits for records that are only in the bucket.
// A record that inflates to more than maxBytes is visited with whole set to false.
func Each(
	ctx context.Context, log *storage.Log, from, to int64, maxBytes int, visit func(r protocol.Record, whole bool) bool,
) (next int64, err error) {
	var buf []byte
	stopped := false
	visitWanted := func(r protocol.Record, whole bool) bool {
		if r.Offset >= from {
			from, stopped = r.Offset, r.Offset >= to || !visit(r, whole)
		}
		return !stopped
	}
	for from < to && !stopped {
		r, err := NewReader(log.ReadCommitted(from, eachReadBytes, true))
		buf = slices.Grow(buf[:0], r.size)[:r.size]
		err = cmp.Or(err, r.LoadAll(buf))
		switch {
		case from < r.Start:
			from = r.Start
			continue
		case err != nil || ctx.Err() != nil:
			return from, cmp.Or(err, ctx.Err())
		case !r.HasNext() && !r.More && !r.Pending:
			return to, nil
		case !r.HasNext():
			_ = retry.Sleep(ctx, bucketPoll)
		}
		for r.HasNext() && !stopped {
			b, err := r.Next()
			if err == nil && !b.Skip {
				err = r.Loaded(b).RecordsWithin(maxBytes, visitWanted)
			}
			if err != nil {
				return from, err
			}
			if !stopped {
				from = b.Last + 1
			}
		}
	}
	return min(from, to), nil
}
