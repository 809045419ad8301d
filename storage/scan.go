package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"skerry/protocol"
)

// Scan visits the durable batches in order, from the one that holds an offset,
// or from the log's start. A batch is valid only during its visit. It waits
// for what only the second tier holds, and for damage on the disk to be mended.
// Without room for that, it reads the damaged part from the segment's second copy.
func (l *Log) Scan(from int64, visit func(protocol.Batch) error) error {
	advance := func(b protocol.Batch) error {
		from = b.LastOffset() + 1
		return visit(b)
	}
	for tried := map[*segment]bool{}; ; {
		damaged, err := l.scan(from, advance)
		if damaged == nil || tried[damaged] {
			return err
		}
		tried[damaged] = true
		mendErr := damaged.mend(context.Background(), true)
		if forWantOfRoom(mendErr) {
			failure := damaged.scanCopies(from, advance)
			if errors.Is(failure, errNoSoundCopy) {
				return fmt.Errorf("%w, and %w: %w", err, failure, mendErr)
			} else if failure != nil {
				return failure
			}
		} else if mendErr != nil {
			return fmt.Errorf("%w, and cannot be mended: %w", err, mendErr)
		}
	}
}

var errNoSoundCopy = errors.New("has no sound copy on the disk; free some space, so that it can be mended")

// scanCopies is scanFrom for a damaged segment, which stays a suspect. It passes over no loss,
// since the precautions that follow one have to be stored first. It does I/O.
func (seg *segment) scanCopies(from int64, visit func(protocol.Batch) error) error {
	in, err := seg.inspect()
	if in == nil {
		return err
	}
	defer in.end()
	spare, err := seg.log.store.openRaw(seg.spareName())
	if err != nil {
		return err
	}
	defer spare.close()
	copies := []segmentCopy{{name: seg.spareName(), bytes: spare.size, data: spare}}
	return in.each(context.Background(), from, func(st stretch) error {
		source, exact, err := in.best(st, copies)
		if err != nil {
			return err
		} else if !exact {
			return errNoSoundCopy
		}
		return in.sifter(source, st, true).Each(func(b protocol.Batch, position int64) error {
			if b.LastOffset() < from || position >= in.durable {
				return nil
			}
			return visit(b)
		})
	})
}

func (l *Log) scan(from int64, visit func(protocol.Batch) error) (damaged *segment, err error) {
	segments, bounds := l.retainSegments()
	defer l.releaseSegments(segments)
	from = max(from, bounds.Start)
	for _, seg := range segments {
		if err := seg.scanFrom(atOffset(from), visit); isDamage(err) && !seg.remote {
			return seg, err
		} else if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (l *Log) retainSegments() ([]*segment, Bounds) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if l.deleted {
		return nil, l.bounds()
	}
	for _, seg := range l.segments {
		seg.retain()
	}
	return slices.Clone(l.segments), l.bounds()
}

func (l *Log) releaseSegments(segments []*segment) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	for _, seg := range segments {
		seg.release()
	}
}

// scanFrom visits a retained segment's durable batches from where start says. It does I/O.
func (seg *segment) scanFrom(start func(*reader) (int64, error), visit func(protocol.Batch) error) error {
	s := seg.log.store
	s.mu.Lock()
	r := newReader(seg)
	s.mu.Unlock()
	defer r.close()
	from, err := start(r)
	if err != nil {
		return err
	}
	return r.scan(from, visit)
}

// atOffset starts a scan at the first batch that ends after an offset.
func atOffset(offset int64) func(*reader) (int64, error) {
	return func(r *reader) (int64, error) {
		if r.index.Index().End().Offset <= offset {
			return r.durable, nil
		}
		return r.seek(offset)
	}
}

// scan visits the durable batches from a position on.
func (r *reader) scan(from int64, visit func(protocol.Batch) error) error {
	return r.segment.eachBatch(from, r.durable, visit, func(buf []byte, position int64) error {
		if _, err := r.verify(position, position+int64(len(buf))); err != nil {
			return err
		}
		return r.readAt(buf, position)
	})
}

// eachBatch reads and checks the batches between two positions. It does I/O.
func (seg *segment) eachBatch(from, to int64, visit func(protocol.Batch) error, read func(buf []byte, position int64) error) error {
	var buffer []byte
	for size := int64(scanBytes); from < to; {
		if size = min(size, to-from); size > int64(len(buffer)) {
			buffer = make([]byte, size)
		}
		rest := protocol.Batch(buffer[:size])
		if err := read(rest, from); err != nil {
			return err
		}
		for ; startsWithBatch(rest); rest = rest[rest.Size():] {
			if !rest.ChecksumOK() {
				return seg.damaged(from)
			}
			if err := visit(rest[:rest.Size()]); err != nil {
				return err
			}
			from += int64(rest.Size())
		}
		if size = scanBytes; len(rest) >= protocol.BatchHeaderSize {
			size = max(size, int64(rest.Size()))
			if rest.Size() < protocol.BatchHeaderSize || int64(rest.Size()) > to-from {
				return seg.damaged(from)
			}
		} else if from < to && to-from < protocol.BatchHeaderSize {
			return seg.damaged(from)
		}
	}
	return nil
}

func startsWithBatch(b protocol.Batch) bool {
	return len(b) >= protocol.BatchHeaderSize && b.Size() >= protocol.BatchHeaderSize && b.Size() <= len(b)
}
