// Package repair finds damage in segments, and replaces what is damaged.
//
//	inspect.go    A segment is compared with its checksums, past the page cache.
//	scrub.go      That happens to all local segments about once a week, and check.go does it on demand.
//	repairer.go   A segment that fails, or in which a read has failed, is a suspect until it is repaired.
//	sources.go    Each damaged chunk is taken from the copy that has most of it: on the disk, or in the bucket.
//	misplaced.go  A sound file that belongs to another segment is never such a source.
//	patch.go      If exact copies exist, they are written over the damage.
//	rewrite.go    Otherwise the segment is written again, with empty batches in place of the lost ones.
//
// Damaged bytes are set aside before anything replaces them, and each outcome goes into the ledger of damage.
// A repair claims its log, which keeps compaction and eviction away, and asks the writer for at most one edit.
package repair

import (
	"context"
	"errors"
	"skerry/internal/base/retry"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/reader"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
	"sync"
	"time"
)

// Repairer checks and repairs the segments of one store. It is safe for concurrent use.
type Repairer struct {
	Writer *writer.Writer
	Reader *reader.Reader
	// PauseRetention is called when the catalog has lost records, since its policies may then be outdated.
	PauseRetention func()
	// Offline means that the broker is stopped, so a copy in the bucket is worth waiting for, but cannot be read.
	Offline bool
}

// Run scrubs, and repairs suspects, until the context ends.
func (r *Repairer) Run(ctx context.Context) {
	var scrub sync.WaitGroup
	defer scrub.Wait()
	scrub.Go(func() { (&Scrubber{Repairer: r}).run(ctx) })
	for suspects := &r.Writer.Damage.Suspects; ; {
		var again <-chan time.Time
		wake := suspects.Wake
		if suspects.Len() > 0 {
			again, wake = time.After(time.Second), nil
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-again:
		}
		for _, seg := range suspects.Due() {
			err := r.repair(ctx, seg, false)
			if ctx.Err() != nil {
				return
			}
			r.Writer.Report("repair "+seg.Name, err)
			suspects.Tried(seg, err)
		}
	}
}

// RepairRemote writes a segment that only the remote tier has again, without the batches that fail their checksums.
func (r *Repairer) RepairRemote(ctx context.Context, id segment.ID) error {
	l := r.Writer.Logs.Get(id.Log)
	if l == nil {
		return nil
	}
	l.Lock()
	chain := slices.Clone(l.Chain(id))
	l.Unlock()
	if len(chain) == 0 || !chain[0].Remote {
		return nil
	}
	if err := r.repair(ctx, chain[0], false); !errors.Is(err, fault.ErrDeleted) {
		return err
	}
	return nil
}

// diagnosis is what a repair learns before it seals a segment.
type diagnosis struct {
	// partialBlock is what there is of the segment's last block.
	partialBlock []byte
	// misplaced is where the file has been kept, if it is another segment's. Sealing would cut it.
	misplaced string
}

// repair leaves a segment with no damage, if it has any. Starting says that the caller may be the
// broker's start-up, which cannot wait for the remote tier.
func (r *Repairer) repair(ctx context.Context, seg *segment.Segment, starting bool) error {
	forgetCached(seg)
	found, err := r.confirmDamage(ctx, seg)
	l := r.Writer.Logs.Get(seg.Log.ID)
	if found == nil || err != nil || l == nil {
		return err
	}
	if err := r.claim(ctx, l, seg, found.partialBlock); err != nil {
		return err
	}
	defer func() {
		l.Lock()
		defer l.Unlock()
		l.Repairing = false
	}()
	in, err := r.inspect(seg)
	if in == nil {
		return err
	}
	defer in.end()
	j := &job{inspection: in, log: l, kept: found.misplaced, keptWhole: found.misplaced != ""}
	j.foreign[ownFile] = j.keptWhole
	if !seg.Remote {
		defer j.closeCopies()
		if err := j.findCopies(starting); err != nil {
			return err
		}
		if whole, err := j.patch(ctx); whole || err != nil {
			return err
		}
	}
	return j.rewrite(ctx)
}

// forgetCached drops the pages and descriptors of a segment's files. A read may have failed only
// because a page has rotted in memory, or because a file has been replaced since it was opened.
func forgetCached(seg *segment.Segment) {
	dir := seg.Log.Dir
	if file := dir.Files.Cached(seg.Name, 0); file != nil {
		size, _ := file.Size() // Without the size, nothing is dropped.
		file.Evict(0, size)
		file.Release()
	}
	dir.CloseFiles(seg.Name, seg.IndexName(), seg.AbortsName())
}

// confirmDamage returns nil if the segment has no damage.
func (r *Repairer) confirmDamage(ctx context.Context, seg *segment.Segment) (*diagnosis, error) {
	in, err := r.inspect(seg)
	if in == nil {
		return nil, err
	}
	defer in.end()
	if remote := in.dir.Remote; seg.Remote && remote != nil {
		for stream, size := range seg.StreamBytes() {
			remote.Distrust(in.RemoteReader(segment.Stream(stream), nil).RemoteFile, 0, size)
		}
	}
	err = in.each(ctx, 0, func(c chunk) error {
		source, exact, err := in.best(c, nil)
		if exact && source.name == ownFile || err != nil {
			return err
		}
		return fault.ErrStop
	})
	if err == nil {
		if _, sound, err := in.abortsSound(); sound || err != nil {
			return nil, err
		}
	} else if !errors.Is(err, fault.ErrStop) {
		return nil, err
	}
	found := new(diagnosis)
	if seg.Remote {
		return found, nil
	}
	if in.foreign[ownFile] {
		// The misplaced file may be the only one that another segment has left.
		if found.misplaced, err = r.Writer.Damage.KeepWhole(seg.Name, in.raw); err != nil {
			return nil, err
		}
	}
	from := in.dir.Floor(in.size())
	found.partialBlock = make([]byte, in.size()-from)
	_, err = in.data.ReadAt(found.partialBlock, from)
	return found, err
}

// claim returns once the segment is final, and no compaction or other repair is in the way. It sets Repairing.
func (r *Repairer) claim(ctx context.Context, l *writer.Log, seg *segment.Segment, partialBlock []byte) error {
	w := r.Writer
	l.Lock()
	mirrored := l.Mirrored
	l.Unlock()
	if mirrored {
		return errors.New("only the site's own broker can do that")
	}
	err := w.Seal(l, writer.Seal{Segment: seg, Now: w.Dir.Clock.Now(), PartialBlock: partialBlock})
	if err == nil || errors.Is(err, fault.ErrDeleted) {
		err = w.AwaitFinal(ctx, seg)
	}
	for ; err == nil; err = errors.Join(retry.Sleep(ctx, 10*time.Millisecond), w.Err()) {
		l.Lock()
		free := !l.Repairing && !l.Compacting(seg)
		l.Repairing = l.Repairing || free
		l.Unlock()
		if free {
			break
		}
	}
	return err
}
