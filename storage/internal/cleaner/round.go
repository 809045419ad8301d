package cleaner

import (
	"context"
	"errors"
	"math"
	"skerry/internal/base/clock"
	"skerry/internal/base/retry"
	"skerry/protocol"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/keymap"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"time"
)

const (
	// A round saves its progress after reading so much from the disk, or from the remote tier.
	localSaveBytes, remoteSaveBytes = 256 << 20, 16 << 20
	// maxSaves keeps those saves from using up the sorted runs of a key map.
	maxSaves = 256
	// A download is given up after downloadTries failures with no progress in between.
	downloadTries = 6
)

var errLater = errors.New("the round has to go on later")

// round is one compaction of a log's final segments below its last stable offset. It maps their keys, and then
// replaces the segments in order, claiming only those that it is at. One worker runs it, without locks unless a
// method says so.
type round struct {
	cleaner *Cleaner
	log     *writer.Log
	worker  worker
	history *history
	config  segment.Config
	now     clock.Reading
	// The disk is nearly full in an urgent round, and full in one of last resort.
	urgent, lastResort bool
	// localOnly means that the round leaves out the log's remote start.
	localOnly bool
	// losses is the ledger's count. A new loss ends the round, since it may have taken a key's latest record.
	losses int64
	// epoch rises when recovery has lost records, even if it has lost the count of losses too.
	epoch            int64
	tooLittleForKeys int64

	// The round covers from..end, and latest knows every key from dirtyFrom on.
	from, dirtyFrom, end int64
	latest               *keymap.Map
	keysName             string
	maxKeys              int // Tests lower the key map's limit.
	lookUpFailure        error

	// Tombstones and markers may start their time, and go, only below purgeBelow.
	purgeBelow int64
	// skippedTo is the end of the last segment that was left as it is, though it may need compacting.
	skippedTo int64
	// lacked is the least room that a skipped segment needed, and replaced says that others have gone since.
	lacked   int64
	replaced bool
	// waitedInVain means that a wait for space has timed out, so the round does not wait again.
	waitedInVain bool

	// lastBatches is the base offset of each producer's last batch, by its id.
	lastBatches  map[int64]int64
	transactions roundTransactions
	filtered     []byte
}

func (r *round) run(ctx context.Context) (err error) {
	goal := r.end
	defer func() { r.noteOutcome(err) }()
	if r.latest, err = keymap.Build(ctx, r.mapOptions(ctx)); err != nil {
		return err
	}
	r.end = r.latest.Reached()
	// What one pass frees may be enough for the segments that it had to skip.
	for purgeBelow, again := r.purgeBelow, true; again && err == nil; again = r.replaced && r.lacked < math.MaxInt64 {
		r.purgeBelow = purgeBelow
		err = r.replaceAll(ctx)
	}
	if err != nil && !r.localOnly {
		return errors.Join(err, r.latest.Close())
	} else if err == nil {
		r.conclude(goal)
	}
	return errors.Join(err, r.latest.Remove())
}

func (r *round) mapOptions(ctx context.Context) keymap.Options {
	l, salt := r.log, int64(r.cleaner.writer.Identity.JournalSalt)
	saveBytes := int64(localSaveBytes)
	if r.worker == remoteWorker {
		saveBytes = remoteSaveBytes
	}
	l.Lock()
	size := segment.TotalSize(l.Segments)
	l.Unlock()
	return keymap.Options{
		Start: r.from, Dirty: r.dirtyFrom, End: r.end, MaxKeys: r.maxKeys,
		FS: l.Dir.FS, Name: r.keysName, SaveBytes: max(saveBytes, size/maxSaves),
		SaveAlways: r.worker == remoteWorker || size > localSaveBytes,
		Identity:   segment.AppendVarlongs(nil, salt, int64(l.ID), r.dirtyFrom, r.losses, r.epoch),
		Grow:       func(size int64) error { return r.growKeys(ctx, size) },
		Scan: func(from, to int64, visit func(protocol.Batch) error) error {
			return r.scanCommitted(ctx, from, to, visit)
		},
	}
}

// conclude notes how far a round has come. It needs no journal entry, as losing that only repeats the work.
func (r *round) conclude(goal int64) {
	cl, l, h := r.cleaner, r.log, r.history
	complete := r.lacked == math.MaxInt64 && (r.localOnly || r.skippedTo == 0)
	if complete && !r.localOnly {
		cl.writer.Annotate([]*writer.Log{l}, func(int, *writer.Log) writer.Effect {
			l.CleanedTo = max(l.CleanedTo, r.end)
			return writer.Shown
		})
		if r.latest.Saved() {
			cl.writer.RequestCheckpoint()
		}
	}
	cl.mu.Lock()
	defer cl.mu.Unlock()
	h.tooLittleForKeys, h.stalledAt, h.stalledFor = 0, 0, 0
	if r.latest.OutOfRoom() && !r.latest.Saved() {
		h.tooLittleForKeys = cl.space.Now().Free
	}
	if r.lacked < math.MaxInt64 {
		h.stalledAt, h.stalledFor = goal, r.lacked
		cl.dir.Logger.Warn("compaction has left a segment for want of room",
			"log", l.ID.Dir(), "needed_bytes", r.lacked)
	}
	if !complete {
		return
	}
	if r.localOnly {
		h.localTo = r.end
	}
	if h.unfinished = r.end < goal; h.unfinished {
		cl.wake[r.worker].Send()
	}
}

// segmentAt returns the index of the first segment that is not wholly below an offset, and whether that segment is
// in the round. It needs the log's lock.
func (r *round) segmentAt(offset int64) (i int, found bool) {
	segments := r.log.Segments
	i = max(r.log.IndexAfter(offset)-1, 0)
	if segments[i].Base < offset && segments[i].End() <= offset {
		i++
	}
	return i, i < len(segments)-1 && segments[i].Base < r.end
}

// obstacle says why the round cannot go on with a segment. It needs the log's lock.
func (r *round) obstacle(seg *segment.Segment) error {
	switch l := r.log; {
	case l.Deleted:
		return fault.ErrDeleted
	case !l.Config.Compact || l.Repairing || r.cleaner.Paused() || r.lostSince():
		return errLater
	case seg.Remote && r.worker == localWorker:
		return errLater // The segment has left the disk meanwhile, so the remote worker takes over.
	}
	return nil
}

func (r *round) lostSince() bool { return r.cleaner.writer.Damage.Ledger().Losses != r.losses }

// scanCommitted visits the batches whose records may supersede others.
func (r *round) scanCommitted(ctx context.Context, from, to int64, visit func(protocol.Batch) error) error {
	committed := func(b protocol.Batch) error {
		if b.BaseOffset() >= to {
			return fault.ErrStop
		}
		if aborted, err := r.isAborted(b); aborted || err != nil || b.IsControl() {
			return err
		}
		return visit(b)
	}
	for {
		seg, next, err := r.claimToScan(from, to)
		if seg == nil {
			return err
		}
		err = r.scan(ctx, seg, from, committed)
		r.log.EndCompacting(seg)
		if errors.Is(err, fault.ErrStop) {
			return nil
		} else if err != nil {
			return err
		}
		from = next
	}
}

// claimToScan returns the first segment with offsets in from..to, if any, and the base of the segment after it.
func (r *round) claimToScan(from, to int64) (seg *segment.Segment, next int64, err error) {
	l := r.log
	l.Lock()
	defer l.Unlock()
	i, found := r.segmentAt(from)
	if !found || l.Segments[i].Base >= to {
		return nil, 0, nil
	}
	seg = l.Segments[i]
	if err := r.obstacle(seg); err != nil {
		return nil, 0, err
	}
	if l.Compacting(seg) {
		return nil, 0, errLater
	}
	l.BeginCompacting(seg)
	return seg, l.Segments[i+1].Base, nil
}

// scan goes on from where a download broke off, or a poor uplink would never see a large segment through.
func (r *round) scan(ctx context.Context, seg *segment.Segment, from int64, visit func(protocol.Batch) error) error {
	for failures := 0; ; failures++ {
		visitFailed := false
		err := r.cleaner.reader.ScanSegment(seg, from, func(b protocol.Batch) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			err := visit(b)
			from, failures, visitFailed = b.LastOffset()+1, 0, err != nil
			return err
		})
		if visitFailed || failures == downloadTries || !isUplinkError(err) {
			return err
		}
		if err := retry.Sleep(ctx, time.Second<<failures); err != nil {
			return err
		}
	}
}

func isUplinkError(err error) bool {
	_, missing := errors.AsType[segment.MissingError](err)
	return fault.IsRemote(err) && !missing && !fault.IsDamage(err)
}
