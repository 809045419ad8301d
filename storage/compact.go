package storage

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/base/clock"
	"skerry/internal/base/retry"
	"skerry/protocol"
	"skerry/storage/internal/keymap"
)

const (
	// A round saves its progress after reading so much from the disk, or from the second tier.
	localSaveBytes, remoteSaveBytes = 256 << 20, 16 << 20
	// maxSaves keeps that from using up the runs of a key map.
	maxSaves = 256
	// A download is given up after downloadTries failures with nothing in between.
	downloadTries = 6
)

var (
	errChanges = errors.New("compaction would change the segment")
	errLater   = errors.New("the round has to go on later")
)

// compaction is one round over a log's settled segments below its last stable offset. It maps their keys, and then
// replaces them in order, holding only those that it is at. Its methods do I/O, but for those in cleaner.go.
type compaction struct {
	cleaner *cleaner
	log     *Log
	lane    lane
	state   *cleanedLog
	config  LogConfig
	now     clock.Reading
	// The disk is nearly full in an urgent round, and full in one of last resort.
	urgent, lastResort bool
	localOnly          bool  // it leaves out the log's remote start
	losses             int64 // the ledger's count, as a key's latest record may be the next
	// epoch rises when recovery has lost records, even if it has lost the count of losses too.
	epoch int64

	// The round covers from..end, and latest knows every key from dirtyFrom on.
	from, dirtyFrom, end int64
	latest               *keymap.Map
	keysName             string
	maxKeys              int // for tests
	lookUpFailure        error

	// Tombstones and markers may start their time, and go, only below purgeBelow.
	purgeBelow int64
	// passedTo is the end of the last segment that was left as it is, though it may need compacting.
	passedTo int64
	// lacked is the least room that one of those needed, and replaced says that others have gone since.
	lacked    int64
	replaced  bool
	impatient bool // a wait for space was in vain

	// lastBatches is the base offset of each producer's last batch, by its id.
	lastBatches  map[int64]int64
	transactions roundTransactions
	filtered     []byte
}

func (c *compaction) run(ctx context.Context) (err error) {
	s, goal := c.log.store, c.end
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(c.cleaner.inUse, c.keysName)
		c.noteOutcome(err)
	}()
	if c.latest, err = keymap.Build(ctx, c.mapOptions(ctx)); err != nil {
		return err
	}
	c.end = c.latest.Reached()
	// What one pass frees may be enough for the segments that it had to leave.
	for purgeBelow, again := c.purgeBelow, true; again && err == nil; again = c.replaced && c.lacked < math.MaxInt64 {
		c.purgeBelow = purgeBelow
		err = c.replaceAll(ctx)
	}
	if err != nil && !c.localOnly {
		return errors.Join(err, c.latest.Close())
	} else if err == nil {
		c.conclude(goal)
	}
	return errors.Join(err, c.latest.Remove())
}

func (c *compaction) mapOptions(ctx context.Context) keymap.Options {
	l, s := c.log, c.log.store
	s.mu.Lock()
	defer s.mu.Unlock()
	saveBytes := int64(localSaveBytes)
	if c.lane == remoteLane {
		saveBytes = remoteSaveBytes
	}
	size := totalSize(l.segments)
	return keymap.Options{
		Start: c.from, Dirty: c.dirtyFrom, End: c.end, MaxKeys: c.maxKeys,
		FS: s.fs, Name: c.keysName, SaveBytes: max(saveBytes, size/maxSaves),
		SaveAlways: c.lane == remoteLane || size > localSaveBytes,
		Identity:   appendVarlongs(nil, int64(s.identity.JournalSalt), int64(l.id), c.dirtyFrom, c.losses, c.epoch),
		Grow:       func(size int64) error { return c.growKeys(ctx, size) },
		Scan: func(from, to int64, visit func(protocol.Batch) error) error {
			return c.scanCommitted(ctx, from, to, visit)
		},
	}
}

// conclude needs no journal entry: losing what it notes only repeats the work. It takes the lock itself.
func (c *compaction) conclude(goal int64) {
	l, s, state := c.log, c.log.store, c.state
	s.mu.Lock()
	defer s.mu.Unlock()
	if state.crampedAt = 0; c.latest.Cramped() && !c.latest.Saved() {
		state.crampedAt = s.space.free
	}
	state.stalledAt, state.stalledFor = 0, 0
	switch {
	case c.lacked < math.MaxInt64:
		state.stalledAt, state.stalledFor = goal, c.lacked
		s.log.Warn("compaction has left a segment for want of room", "log", l.id.dir(), "needed_bytes", c.lacked)
		return
	case c.localOnly:
		state.localTo = c.end
	case c.passedTo > 0:
		return
	default:
		l.cleanedTo = max(l.cleanedTo, c.end)
		if s.changes.noteLog(l); c.latest.Saved() {
			s.hurryCheckpoint()
		}
	}
	if state.unfinished = c.end < goal; state.unfinished {
		c.cleaner.wake[c.lane].send()
	}
}

// segmentAt returns the first segment that is not wholly below an offset, if that is in the round. It needs the lock.
func (c *compaction) segmentAt(offset int64) (i int, found bool) {
	segments := c.log.segments
	if i = max(c.log.indexAfter(offset)-1, 0); segments[i].base < offset && segments[i].index.End().Offset <= offset {
		i++
	}
	return i, i < len(segments)-1 && segments[i].base < c.end
}

// obstacle says why the round cannot go on. It needs the lock.
func (c *compaction) obstacle(seg *segment) error {
	l, s := c.log, c.log.store
	switch {
	case l.deleted:
		return errDeleted
	case !l.config.Compact || l.cleaning || s.retentionPauses.Load() > 0 || s.damage.ledger.Losses != c.losses:
		return errLater
	case seg.remote && c.lane == localLane:
		return errLater // it has left the disk meanwhile, so the remote lane takes over
	}
	return nil
}

// take needs the lock, and so does the function that it returns.
func (c *compaction) take(group ...*segment) (release func()) {
	for _, seg := range group {
		seg.retain()
		c.cleaner.busy[seg] = true
	}
	return func() {
		for _, seg := range group {
			seg.release()
			delete(c.cleaner.busy, seg)
		}
	}
}

// scanCommitted visits the batches whose records may supersede others.
func (c *compaction) scanCommitted(ctx context.Context, from, to int64, visit func(protocol.Batch) error) error {
	l, s := c.log, c.log.store
	committed := func(b protocol.Batch) error {
		if b.BaseOffset() >= to {
			return errFound
		}
		if aborted, err := c.isAborted(b); aborted || err != nil || b.IsControl() {
			return err
		}
		return visit(b)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		i, found := c.segmentAt(from)
		if !found || l.segments[i].base >= to {
			return nil
		}
		seg, next := l.segments[i], l.segments[i+1].base
		if err := c.obstacle(seg); err != nil {
			return err
		} else if c.cleaner.busy[seg] {
			return errLater
		}
		release := c.take(seg)
		err := s.unlocked(func() error { return c.scan(ctx, seg, from, committed) })
		if release(); errors.Is(err, errFound) {
			return nil
		} else if err != nil {
			return err
		}
		from = next
	}
}

// scan goes on from where a download broke off, or a poor uplink would never see a large segment through.
func (c *compaction) scan(ctx context.Context, seg *segment, from int64, visit func(protocol.Batch) error) error {
	for failures := 0; ; failures++ {
		visitFailed := false
		err := seg.scanFrom(atOffset(from), func(b protocol.Batch) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			err := visit(b)
			from, failures, visitFailed = b.LastOffset()+1, 0, err != nil
			return err
		})
		if visitFailed || failures == downloadTries || !mayPass(err) {
			return err
		}
		if err := retry.Sleep(ctx, time.Second<<failures); err != nil {
			return err
		}
	}
}

// mayPass reports whether an error is the uplink's.
func mayPass(err error) bool {
	_, remote := errors.AsType[remoteError](err)
	_, missing := errors.AsType[MissingError](err)
	return remote && !missing && !isDamage(err)
}

// replaceAll is one pass over the segments, from where the last has durably got to.
func (c *compaction) replaceAll(ctx context.Context) error {
	c.passedTo, c.lacked, c.replaced = 0, math.MaxInt64, false
	c.transactions.surviving = map[int64]bool{}
	at := c.from
	if c.localOnly {
		c.passTo(c.from)
	} else if note := c.latest.Note(); note != nil {
		at = max(at, c.resume(note))
	}
	for {
		m, err := c.nextMerge(ctx, at)
		if m == nil {
			return err
		}
		if err = c.replace(ctx, m); err != nil {
			return err
		}
		if at = m.next; c.passedTo == 0 && c.latest.Saved() {
			if err := c.noteProgress(ctx, m); err != nil {
				return err
			}
		}
	}
}

// passTo notes that older records may remain, which later tombstones and markers then have to outlive.
func (c *compaction) passTo(offset int64) { c.passedTo, c.purgeBelow = offset, 0 }

// noteProgress stores the next offset, and the producers whose transactions have batches before it.
func (c *compaction) noteProgress(ctx context.Context, m *merge) error {
	if err := c.log.store.Wait(ctx, m.swapped); err != nil {
		return err
	}
	return c.latest.SetNote(appendVarlongs(appendVarlongs(nil, m.next), slices.Collect(maps.Keys(c.transactions.surviving))...))
}

func (c *compaction) resume(note []byte) (next int64) {
	r := kbin.Reader{Src: note}
	for next = r.Varlong(); len(r.Src) > 0; {
		c.transactions.surviving[r.Varlong()] = true
	}
	return next
}

// merge is neighbouring segments, which end at the offset next and are to become one.
type merge struct {
	group    []*segment
	next     int64
	download bool // some of them are remote
	ample    bool // there is room even if all of their records stay
	release  func()
	swapped  Seq
}

// nextMerge takes the segments from an offset on, and returns nil at the round's end. It takes the lock itself.
func (c *compaction) nextMerge(ctx context.Context, at int64) (*merge, error) {
	l, s := c.log, c.log.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, found := c.segmentAt(at); found && c.lane == remoteLane && !c.awaitUploads(ctx, at) {
		return nil, errLater
	}
	for {
		first, found := c.segmentAt(at)
		if !found {
			return nil, nil
		}
		seg := l.segments[first]
		if err := c.obstacle(seg); err != nil {
			return nil, err
		}
		// One that starts early has been joined to another since the last merge.
		if seg.base >= at && c.mayReplace(seg) {
			return c.mergeFrom(first), nil
		}
		at = l.segments[first+1].base
		c.passTo(at)
	}
}

// mayReplace needs the lock. A new segment has no index of aborts, so none may be needed for older ones.
func (c *compaction) mayReplace(seg *segment) bool {
	return !c.cleaner.busy[seg] && seg.settled && c.mayTake(seg) && (seg.aborts.End() == 0 || seg.aborts.Floor() >= c.passedTo)
}

// mergeFrom merges neighbours while they fit in one segment, and in the room that there is. It needs the lock.
func (c *compaction) mergeFrom(first int) *merge {
	l, s := c.log, c.log.store
	rest := l.segments[first:]
	limit, room := min(c.config.segmentBytes(), s.space.segmentBytes.Load()), c.ampleRoom()
	if c.config.Internal || rest[0].remote {
		room = math.MaxInt64
	}
	n, size := 1, rest[0].size()
	for ; rest[n].base < c.end && size+rest[n].size() <= min(limit, room); n++ {
		if !c.mayReplace(rest[n]) || c.obstacle(rest[n]) != nil {
			break
		}
		size += rest[n].size()
	}
	m := &merge{group: slices.Clone(rest[:n]), next: rest[n].base, ample: size <= room}
	m.download = slices.ContainsFunc(m.group, func(seg *segment) bool { return seg.remote && seg.size() > 0 })
	m.release = c.take(m.group...)
	return m
}

// replace carries out a merge, or passes over it if there is no room.
func (c *compaction) replace(ctx context.Context, m *merge) error {
	s := c.log.store
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		m.release()
	}()
	if !m.ample {
		if err := c.removeLeftover(m.group[0]); err != nil {
			return err
		}
	}
	var need int64
	// Reading twice is cheaper than wearing the flash for nothing, but a third download is not.
	if len(m.group) == 1 && (!m.download || !c.latest.Overflowed() && m.next <= c.dirtyFrom) {
		var changes bool
		var err error
		if changes, need, err = c.survey(ctx, m); !changes || err != nil {
			return err
		}
	}
	if !m.ample {
		s.mu.Lock()
		c.awaitRemovals(ctx, need)
		fits := need <= max(c.mostRoom(), 0)
		s.mu.Unlock()
		if !fits {
			c.leave(m, need)
			return ctx.Err()
		}
	}
	err := c.rewrite(ctx, m)
	if errors.Is(err, errNoRoom) && !m.download {
		c.leave(m, m.group[0].size())
		return nil
	}
	return err
}

func (c *compaction) leave(m *merge, need int64) {
	c.lacked = min(c.lacked, need)
	c.passTo(m.next)
}

// survey reports whether a segment would change and, unless the room is ample, about how much of it would stay.
func (c *compaction) survey(ctx context.Context, m *merge) (changes bool, bytes int64, err error) {
	surviving := maps.Clone(c.transactions.surviving)
	err = c.scan(ctx, m.group[0], 0, func(b protocol.Batch) error {
		v, err := c.judge(b)
		if changes = changes || v.changes(); err == nil && changes && m.ample {
			return errChanges
		}
		if v.kept > 0 || v.keepEmpty {
			records := int64(len(b) - protocol.BatchHeaderSize)
			bytes += protocol.BatchHeaderSize + records*int64(v.kept)/int64(max(v.kept+v.dropped, 1))
		}
		return err
	})
	if changes {
		c.transactions.surviving = surviving
	}
	if errors.Is(err, errChanges) {
		err = nil
	}
	return changes, bytes, err
}

// rewrite writes the segment that replaces a merge's, unless that turns out the same as its only one.
func (c *compaction) rewrite(ctx context.Context, m *merge) error {
	s := c.log.store
	out, err := newRewrite(m.group[0], !m.download)
	if err != nil {
		return err
	}
	if !c.config.Internal {
		space := &lease{round: c, download: m.download}
		out.grow = func(size int64) error { return space.grow(ctx, size) }
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			space.end()
		}()
	}
	changes := len(m.group) > 1
	for _, seg := range m.group {
		if err == nil {
			appended := seg.lastAppendUnlocked()
			err = c.scan(ctx, seg, 0, func(b protocol.Batch) error {
				v, err := c.judge(b)
				if changes = changes || v.changes(); err != nil {
					return err
				}
				return c.copy(out, b, v, appended)
			})
			out.index.Inherit(seg.index) // it is settled, so this needs no lock
		}
	}
	if err == nil && changes {
		err = out.finish()
	}
	if err != nil || !changes {
		return errors.Join(err, out.discard())
	}
	return c.swap(out, m)
}

// swap puts the new segment in place, unless the log has meanwhile dropped any of the old.
func (c *compaction) swap(out *rewrite, m *merge) error {
	s := c.log.store
	state := out.appendState(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.admit(nil, smallEntryBytes+int64(len(state)))
	if err == nil && slices.ContainsFunc(m.group, func(seg *segment) bool { return seg.buried }) {
		err = errDeleted
	} else if err == nil && s.damage.ledger.Losses != c.losses {
		err = errLater
	}
	if err != nil {
		return errors.Join(err, s.unlocked(out.discard))
	}
	s.record(c.log, entry{kind: entrySwap, number: m.next, data: state})
	m.swapped, c.replaced = s.lastSeq(), true
	s.commitWithin(0)
	if c.urgent {
		s.hurryCheckpoint() // the old files go only after one
	}
	return nil
}
