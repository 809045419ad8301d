package writer

import (
	"skerry/protocol"
	"skerry/storage/internal/entry"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/filecache"
	"skerry/storage/internal/segment"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// demand is what one log is about to be given, and what has been fetched for that.
type demand struct {
	log       *Log
	bytes     int64
	timestamp int64
	now       int64
	// roll, if set, is a segment to seal whatever its size and age. With early, that is only to free the disk.
	roll  *segment.Segment
	early bool
	// optional allows the log to have been deleted, and marker allows the use of the disk's reserve.
	optional, marker bool
	// After an allocation has failed, the demand is short and must wait, or may go on unallocated.
	short, unallocated bool

	segment *segment.Segment
	// partialBlock is the segment's last block as it was when the segment had partialEnd bytes.
	partialBlock []byte
	partialEnd   int64
	// file is the segment, opened for a direct write.
	file *filecache.File
}

func (d *demand) forget() {
	if d.file != nil {
		d.file.Release()
	}
	d.segment, d.partialBlock, d.file = nil, nil, nil
}

// room is how much of the tail pool and the journal a write may take.
type room struct {
	pages                       int
	journalBytes, appendedBytes int64
}

// admit returns once the demands, and entryBytes of other entries, can be applied with no I/O and no way to fail.
// This is where back-pressure and a full disk are met: before any offset is assigned. It may release the lock.
func (w *Writer) admit(demands []demand, entryBytes int64) error {
	need, block := room{journalBytes: entryBytes}, w.Dir.BlockBytes()
	for i := range demands {
		// Room for a roll or for a partial block's old bytes comes on top of the batch.
		bytes := demands[i].bytes
		need.pages += int(w.Dir.Ceil(bytes)/block) + 1
		need.journalBytes += entry.SmallBytes + min(bytes, w.Limits.DirectBytes+block) + block
		need.appendedBytes += bytes
	}
	err := w.checkSize(need)
	if err == nil {
		return w.admitWith(demands, need)
	}
	if slices.ContainsFunc(demands, func(d demand) bool { return d.marker }) {
		return w.admitMarkers(demands, entryBytes, need)
	}
	return err
}

func (w *Writer) admitOne(d demand) error {
	demands := []demand{d}
	defer demands[0].forget()
	return w.admit(demands, 0)
}

// checkSize refuses a write for which there will never be room.
func (w *Writer) checkSize(need room) error {
	switch most := w.Limits.ChangeBytes; {
	case need.pages > w.Dir.Pool.Pages()/2:
		return protocol.Errorf(kerr.MessageTooLarge,
			"%d bytes in one write are more than the broker's memory_limit allows", need.appendedBytes)
	case need.journalBytes > most:
		return protocol.Errorf(kerr.MessageTooLarge,
			"one change needs %d bytes of the journal, and this data directory's allows %d", need.journalBytes, most)
	}
	return nil
}

// MaxMarkers is how many logs one Change is sure to be able to give a marker, beside a coordinator's records
// about them. It follows from the size of the tail pool and of the journal, and takes no lock.
func (w *Writer) MaxMarkers() int {
	const markerBytes, coordinatorBytes = 128, 384 // These are bounds for each log.
	block := w.Dir.BlockBytes()
	byMemory := w.options.TailBytes / 2 / (2*block + coordinatorBytes)
	byJournal := w.Limits.ChangeBytes / (entry.SmallBytes + markerBytes + block + coordinatorBytes)
	return int(min(byMemory, byJournal)) - 2 // The coordinator's own log has partial blocks too.
}

// admitMarkers is admit for the end of a transaction that began under wider limits: before memory_limit was
// lowered, or on the box that this one was restored from. The end still has to be one commit. So it overdraws the
// tail pool, and asks the journal only for the partial blocks that its logs really have.
func (w *Writer) admitMarkers(demands []demand, entryBytes int64, wanted room) error {
	pool, block := w.Dir.Pool, w.Dir.BlockBytes()
	need := room{pages: min(wanted.pages, pool.Pages()/2), appendedBytes: wanted.appendedBytes}
	for {
		journalBytes := entryBytes + block // A roll may be recorded on the way.
		for _, d := range demands {
			journalBytes += entry.SmallBytes + min(d.bytes, w.Limits.DirectBytes+block) + d.log.Active().Size()%block
		}
		if journalBytes <= need.journalBytes {
			return w.Dir.Refusal(pool.Overdraw(wanted.pages - need.pages))
		}
		// The margin is for what others append while this waits.
		need.journalBytes = max(journalBytes, min(wanted.journalBytes+block, w.Limits.ChangeBytes))
		if err := w.checkSize(need); err != nil {
			return err
		}
		if err := w.admitWith(demands, need); err != nil {
			return err
		}
	}
}

// admitWith starts over after each wait, because anything may have changed while the lock was released.
func (w *Writer) admitWith(demands []demand, need room) error {
	for {
		if w.failure != nil {
			return fault.ErrUnavailable
		}
		if w.noCheckpointYet || w.reserveSpent && !w.fitsWithoutFlush(need) {
			return w.allocator.refuse()
		}
		ready := w.makeRoom(need)
		for i := 0; ready && i < len(demands); i++ {
			var err error
			if ready, err = w.prepare(&demands[i]); err != nil {
				return err
			}
		}
		if ready {
			return nil
		}
	}
}

// fitsWithoutFlush reports whether the journal and the tail pool have room without the flusher's help.
func (w *Writer) fitsWithoutFlush(need room) bool {
	bytes := entry.CommitHeaderBytes + w.commits.pending.journalBytes + need.journalBytes
	if need.appendedBytes > 0 {
		bytes += w.Limits.RecordBytes // Appends leave the last of the journal to deletions, which free space.
	}
	return w.journal.Fits(int(bytes)) && w.Dir.Pool.Reserve(need.pages)
}

// makeRoom reports whether the pending commit, the journal and the tail pool have room now. If they have not,
// it has waited for a change.
func (w *Writer) makeRoom(need room) bool {
	c, limits := w.commits.pending, &w.Limits
	wide := need.journalBytes > limits.RecordBytes/2 || need.appendedBytes > limits.CommitBytes/2
	overflows := c.journalBytes+need.journalBytes > limits.RecordBytes ||
		c.appendedBytes+need.appendedBytes > limits.CommitBytes
	switch {
	case !wide && w.commits.wideWaiters > 0:
	case len(c.steps) > 0 && overflows:
		if wide {
			// A wide change needs a nearly empty commit, which a stream of small changes would never leave it.
			w.commits.wideWaiters++
			defer w.commits.endWideWait()
		}
	case !w.journal.Fits(int(entry.CommitHeaderBytes + c.journalBytes + need.journalBytes)):
		w.checkpointer.request()
	case !w.Dir.Pool.Reserve(need.pages):
		w.checkpointer.requestPages(need.pages)
	default:
		return true
	}
	w.commits.hurryAndWait()
	return false
}

// prepare reports whether a log is ready for its demand. If it is not, prepare has removed one obstacle.
func (w *Writer) prepare(d *demand) (ready bool, err error) {
	switch l := d.log; {
	case d.optional && (l.Deleted || l.Mirrored):
		return true, nil
	case l.Deleted:
		return false, fault.ErrDeleted
	case l.Mirrored:
		return false, fault.ErrMirrored
	case l.owesEpoch:
		l.owesEpoch = false
		w.record(l, entry.Entry{Kind: entry.Epoch, Number: int64(l.Epoch()) + 1})
		return false, nil
	}
	seg := d.log.Active()
	if d.segment != seg {
		d.forget()
		d.segment = seg
	}
	end, a := seg.Size()+d.bytes, &w.allocator
	switch {
	case seg.Tail.NeedsPartialBlock() && (d.partialBlock == nil || d.partialEnd != seg.Size()):
		return false, w.readPartialBlock(d)
	case w.mustRoll(d):
		if seg.Writes.Busy {
			w.progress.Wait()
		} else {
			w.roll(d)
		}
		return false, nil
	case d.bytes == 0:
		return true, nil
	case d.short:
		d.short = false
		return false, a.awaitRoom(d.bytes)
	case w.Dir.Ceil(end) > seg.Writes.Allocated && (!d.unallocated || w.commits.spanTo(seg, end).HasDirect()):
		return false, a.withFile(seg, func() error { return a.allocateFor(d, end) })
	case !w.commits.spanTo(seg, end).HasDirect() || d.file != nil:
		return true, nil
	case !seg.Writes.Linked:
		return false, a.withFile(seg, func() error { return a.link(seg) })
	}
	if d.file = w.Dir.Files.Cached(seg.Name, segment.WriteDirect); d.file != nil {
		return true, nil
	}
	seg.Retain()
	defer seg.Release()
	return false, w.Dir.Refusal(w.unlocked(func() (err error) {
		d.file, err = w.Dir.Files.Open(seg.Name, segment.WriteDirect)
		return err
	}))
}

// readPartialBlock fetches the last block of a segment that has been idle. It reads past the page cache, as the
// block is about to be written that way. Readers verify those bytes before they serve them.
func (w *Writer) readPartialBlock(d *demand) error {
	seg := d.segment
	seg.Retain()
	defer seg.Release()
	end := seg.Size()
	block := make([]byte, end-w.Dir.Floor(end))
	err := w.unlocked(func() error { return seg.Failed(seg.ReadUncached(block, w.Dir.Floor(end))) })
	d.partialBlock, d.partialEnd = block, end
	return w.Dir.Refusal(err)
}
