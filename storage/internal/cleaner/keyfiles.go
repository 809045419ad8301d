package cleaner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/keymap"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/space"
	"skerry/storage/internal/writer"
	"strconv"
	"strings"
)

// A round whose keys do not fit in memory sorts them into a file, which a later round can take over.
const keysDir, keysSuffix, localSuffix = "compaction", ".keys", ".local"

func keysName(id segment.LogID) string { return fmt.Sprintf("%s/%x%s", keysDir, int64(id), keysSuffix) }

// findKeyFiles counts the files that earlier starts have left.
func (cl *Cleaner) findKeyFiles() {
	names, _ := cl.dir.FS.List(keysDir) // There is no directory until a round needs it.
	for _, name := range names {
		name = path.Join(keysDir, name)
		if size, err := vfs.FileSize(cl.dir.FS, name); err == nil && strings.Contains(name, keysSuffix) {
			cl.space.Update(func(s *space.State) { s.Workspace.SetKeyBytes(name, size) })
		}
	}
}

func (cl *Cleaner) keyFiles() (names []string) {
	cl.space.Update(func(s *space.State) { names = s.Workspace.KeyFiles() })
	return names
}

// removeStrayKeyFiles removes the files that no round will take over, and forgets deleted logs.
func (cl *Cleaner) removeStrayKeyFiles() (failures error) {
	logs := &cl.writer.Logs
	var strays []string
	cl.mu.Lock()
	maps.DeleteFunc(cl.history, func(id segment.LogID, _ *history) bool { return logs.Get(id) == nil })
	for _, name := range cl.keyFiles() {
		id, _ := strconv.ParseInt(strings.TrimSuffix(path.Base(name), keysSuffix), 16, 64) // No log has the id 0.
		if !cl.inUse[name] && !mayBeCompacted(logs.Get(segment.LogID(id))) {
			cl.space.Update(func(s *space.State) { s.Workspace.ForgetKeys(name) })
			strays = append(strays, name)
		}
	}
	cl.mu.Unlock()
	for _, name := range strays {
		failures = errors.Join(failures, vfs.RemoveIfPresent(cl.dir.FS, name))
	}
	return failures
}

func mayBeCompacted(l *writer.Log) bool {
	if l == nil {
		return false
	}
	l.Lock()
	defer l.Unlock()
	return l.Config.Compact || !l.Configured
}

// ReturnKeySpace gives producers back the space that sorted keys have borrowed. Their rounds start again.
func (cl *Cleaner) ReturnKeySpace() (failures error) {
	if cl.space.Now().Workspace.BorrowedForKeys() == 0 {
		return nil
	}
	for _, name := range cl.keyFiles() {
		if cl.space.Now().Workspace.BorrowedForKeys() > 0 {
			cl.space.Update(func(s *space.State) { s.Workspace.SetKeyBytes(name, 0) })
			failures = errors.Join(failures, emptyFile(cl.dir.FS, name))
		}
	}
	return errors.Join(failures, cl.writer.Measure())
}

// emptyFile frees a file's space even if the file is open.
func emptyFile(disk vfs.FS, name string) error {
	file, err := disk.Open(name, vfs.Write)
	if vfs.Lost(err) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(file.Truncate(0), file.Close(), disk.Sync(name))
}

// growKeys finds room for the round's file of sorted keys to reach a size.
func (r *round) growKeys(ctx context.Context, size int64) error {
	account := r.cleaner.space
	if size == 0 {
		account.Update(func(s *space.State) { s.Workspace.ForgetKeys(r.keysName) })
		return nil
	}
	var had int64
	account.Update(func(s *space.State) { had, _ = s.Workspace.KeyBytes(r.keysName) })
	more := max(size-had, 0)
	if s := account.Now(); more > 0 && s.Free < r.tooLittleForKeys*3/2 {
		return keymap.ErrNoRoom // Trying again would only wear the flash.
	} else if more > 0 && more > min(s.Workspace.ForKeys(), s.Free) {
		wanted := more
		if r.worker == remoteWorker {
			wanted += account.SegmentBytes() // The keys must leave room for a downloaded segment.
		}
		if !r.borrow(ctx, wanted) {
			return cmp.Or(ctx.Err(), keymap.ErrNoRoom)
		}
	}
	account.Update(func(s *space.State) {
		s.Free -= more
		s.Workspace.SetKeyBytes(r.keysName, size)
	})
	return nil
}
