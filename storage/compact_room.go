package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/retry"
	"skerry/storage/internal/keymap"
)

const (
	keysDir, keysSuffix, localSuffix = "compaction", ".keys", ".local"

	// A round waits this long for space that is being freed, and for its segments to be uploaded.
	spacePatience, uploadPatience = time.Minute, 10 * time.Minute
)

var errNoRoom = fmt.Errorf("compaction has too little room: %w", syscall.ENOSPC)

func keysName(id LogID) string { return fmt.Sprintf("%s/%x%s", keysDir, int64(id), keysSuffix) }

// findKeyFiles notes what earlier runs have left. It does I/O.
func (cl *cleaner) findKeyFiles() {
	s := cl.store
	names, _ := s.fs.List(keysDir) // there is none until a round needs it
	for _, name := range names {
		name = path.Join(keysDir, name)
		if size, err := vfs.FileSize(s.fs, name); err == nil && strings.Contains(name, keysSuffix) {
			s.mu.Lock()
			s.space.workspace.SetKeyBytes(name, size)
			s.mu.Unlock()
		}
	}
}

// removeStrayKeyFiles removes those that no round will take over. It does I/O.
func (cl *cleaner) removeStrayKeyFiles() (failures error) {
	s := cl.store
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(cl.logs, func(id LogID, _ *cleanedLog) bool { return s.logs[id] == nil })
	for _, name := range s.space.workspace.KeyFiles() {
		id, _ := strconv.ParseInt(strings.TrimSuffix(path.Base(name), keysSuffix), 16, 64) // no log has the id 0
		if l := s.logs[LogID(id)]; cl.inUse[name] || l != nil && (l.config.Compact || !l.configured) {
			continue
		}
		s.space.workspace.ForgetKeys(name)
		failures = errors.Join(failures, s.unlocked(func() error { return vfs.RemoveIfPresent(s.fs, name) }))
	}
	return failures
}

// giveWay returns to producers the space that sorted keys have borrowed. Their rounds start again. It may release the lock.
func (cl *cleaner) giveWay() error {
	s, w := cl.store, &cl.store.space.workspace
	if w.BorrowedForKeys() == 0 {
		return nil
	}
	var failures error
	for _, name := range w.KeyFiles() {
		if w.BorrowedForKeys() > 0 {
			w.SetKeyBytes(name, 0)
			failures = errors.Join(failures, s.unlocked(func() error { return emptyFile(s.fs, name) }))
		}
	}
	return errors.Join(failures, s.measure())
}

// emptyFile frees a file's space even if it is open.
func emptyFile(disk vfs.FS, name string) error {
	file, err := disk.Open(name, vfs.Write)
	if vfs.Lost(err) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(file.Truncate(0), file.Close(), disk.Sync(name))
}

// ampleRoom is what a new segment can take without producers noticing.
func (c *compaction) ampleRoom() int64 {
	sp := &c.log.store.space
	return min(sp.free, max(sp.workspace.ForSegments(), sp.free-sp.workspace.ForKeys()-sp.headroom))
}

// mostRoom adds half of the reserve, for when a neighbour has taken the workspace.
func (c *compaction) mostRoom() int64 {
	s := c.log.store
	return s.space.free + s.reserveBytes/2
}

// await reports whether a condition came true in time. It releases the lock meanwhile.
func (c *compaction) await(ctx context.Context, patience time.Duration, done func() bool) bool {
	s := c.log.store
	began := time.Now()
	backoff := retry.Backoff{Min: 5 * time.Millisecond, Max: s.options.Tick}
	for !done() {
		if time.Since(began) >= patience || c.log.deleted || s.failure != nil {
			return false
		}
		if s.unlocked(func() error { return backoff.Wait(ctx) }) != nil {
			return false
		}
	}
	return true
}

// awaitRemovals lets the files that earlier merges have replaced go, if the next needs their room. It may release the lock.
func (c *compaction) awaitRemovals(ctx context.Context, bytes int64) {
	s := c.log.store
	if c.impatient || bytes <= c.ampleRoom() || s.space.leaving == 0 {
		return
	}
	s.hurryCheckpoint()
	s.tier.rolled.send() // a snapshot may hold them
	c.impatient = !c.await(ctx, spacePatience, func() bool { return bytes <= c.ampleRoom() || s.space.leaving == 0 })
}

// removeLeftover frees the room of a next generation that a crash has left unfinished. It takes the lock itself.
func (c *compaction) removeLeftover(seg *segment) error {
	s := c.log.store
	leftover := rewrite{segment: c.log.newSegment(seg.base, seg.generation+1), store: s}
	if size, _ := vfs.FileSize(s.fs, leftover.name); size == 0 { // there is seldom one
		return nil
	}
	if err := errors.Join(leftover.discard(), s.fs.Sync(c.log.id.dir())); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.measure()
}

// awaitUploads keeps what a round has downloaded from piling up on the disk. It may release the lock.
func (c *compaction) awaitUploads(ctx context.Context, before int64) bool {
	l, s := c.log, c.log.store
	return c.await(ctx, uploadPatience, func() bool {
		var pending int64
		for _, seg := range l.segments[:l.indexAfter(before-1)] {
			pending += seg.size() - seg.uploaded
		}
		if !l.tiered() || pending <= s.space.segmentBytes.Load()/2 {
			return true
		}
		s.tier.rolled.send()
		return false
	})
}

// borrow reports whether producers can spare so many bytes, once local copies have made way. It may release the lock.
func (c *compaction) borrow(ctx context.Context, bytes int64) bool {
	s, sp := c.log.store, &c.log.store.space
	spare := func() bool { return sp.room()-bytes >= sp.headroom }
	if spare() || c.lane != remoteLane && (c.urgent || c.lane == internalLane || !c.log.tiered()) {
		return spare()
	}
	sp.workspace.Wanted += bytes
	defer func() { sp.workspace.Wanted -= bytes }()
	sp.wake.send()
	c.await(ctx, spacePatience, func() bool { return spare() || sp.leaving == 0 && !s.mayEvict() })
	return spare()
}

// growKeys is the key map's Grow. It takes the lock itself.
func (c *compaction) growKeys(ctx context.Context, size int64) error {
	s, sp := c.log.store, &c.log.store.space
	s.mu.Lock()
	defer s.mu.Unlock()
	if size == 0 {
		sp.workspace.ForgetKeys(c.keysName)
		return nil
	}
	had, _ := sp.workspace.KeyBytes(c.keysName)
	if more := size - had; more > 0 {
		if sp.free < c.state.crampedAt*3/2 { // trying again would only wear the flash
			return keymap.ErrNoRoom
		}
		wanted := more
		if c.lane == remoteLane {
			wanted += sp.segmentBytes.Load() // the keys must leave room for a downloaded segment
		}
		if more > min(sp.workspace.ForKeys(), sp.free) && !c.borrow(ctx, wanted) {
			return cmp.Or(ctx.Err(), keymap.ErrNoRoom)
		}
		sp.free -= more
	}
	sp.workspace.SetKeyBytes(c.keysName, size)
	return nil
}

// lease is the space that a new segment has taken until it is swapped in.
type lease struct {
	round    *compaction
	download bool
	bytes    int64
}

func (le *lease) account() *int64 {
	w := &le.round.log.store.space.workspace
	if le.download {
		return &w.Downloading
	}
	return &w.Rewriting
}

// grow takes the lock itself.
func (le *lease) grow(ctx context.Context, size int64) error {
	c, s := le.round, le.round.log.store
	s.mu.Lock()
	defer s.mu.Unlock()
	more := size - le.bytes
	if le.download && !c.borrow(ctx, more) || !le.download && more > c.mostRoom() {
		return cmp.Or(ctx.Err(), errNoRoom)
	}
	le.bytes, s.space.free = size, s.space.free-more
	*le.account() += more
	return nil
}

// end releases the lock meanwhile.
func (le *lease) end() {
	*le.account() -= le.bytes
	_ = le.round.log.store.measure() // a round of runSpace reports a failure
}
