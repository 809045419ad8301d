package repair

import (
	"context"
	"errors"
	"fmt"
	"skerry/protocol"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/segment"
)

var errNoSoundCopy = errors.New("has no sound copy on the disk; free some space, so that it can be repaired")

// Scan is the reader's Scan for a caller that cannot do without a damaged segment, and so repairs it on the spot.
// Without room for that, it reads the damaged part from the segment's second copy.
func (r *Repairer) Scan(l *segment.Log, from int64, visit func(protocol.Batch) error) error {
	advance := func(b protocol.Batch) error {
		from = b.LastOffset() + 1
		return visit(b)
	}
	for tried := map[*segment.Segment]bool{}; ; {
		damaged, err := r.Reader.Scan(l, from, advance)
		if damaged == nil || tried[damaged] {
			return err
		}
		tried[damaged] = true
		repairErr := r.repair(context.Background(), damaged, true)
		if fault.IsNoRoom(repairErr) {
			failure := r.scanCopies(damaged, from, advance)
			if errors.Is(failure, errNoSoundCopy) {
				return fmt.Errorf("%w, and %w: %w", err, failure, repairErr)
			} else if failure != nil {
				return failure
			}
		} else if repairErr != nil {
			return fmt.Errorf("%w, and cannot be repaired: %w", err, repairErr)
		}
	}
}

// scanCopies visits the batches of a damaged segment, which stays a suspect. It passes over no loss,
// since the precautions that follow a loss have to be stored first.
func (r *Repairer) scanCopies(seg *segment.Segment, from int64, visit func(protocol.Batch) error) error {
	in, err := r.inspect(seg)
	if in == nil {
		return err
	}
	defer in.end()
	second, err := damage.OpenRaw(in.dir, seg.CopyName())
	if err != nil {
		return err
	}
	defer second.Close()
	copies := []segmentCopy{{name: seg.CopyName(), bytes: second.Size, data: second}}
	return in.each(context.Background(), from, func(c chunk) error {
		source, exact, err := in.best(c, copies)
		if err != nil {
			return err
		} else if !exact {
			return errNoSoundCopy
		}
		return c.scanner(source, true).Each(func(b protocol.Batch, position int64) error {
			if b.LastOffset() < from || position >= in.Durable {
				return nil
			}
			return visit(b)
		})
	})
}
