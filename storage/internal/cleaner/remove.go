package cleaner

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/capture"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
	"time"
)

func (cl *Cleaner) runRemoval(ctx context.Context) {
	for ticks := time.NewTicker(cl.tick); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
		case <-cl.writer.Deletions.Due:
		}
		cl.writer.Report("remove obsolete files", errors.Join(cl.removeEarly(), cl.RemoveObsolete()))
	}
}

// RemoveObsolete removes the files of the deletions that are ready.
func (cl *Cleaner) RemoveObsolete() error {
	cl.removing.Lock()
	defer cl.removing.Unlock()
	cl.reader.EndReadAhead((*segment.Segment).Retired) // Read-ahead must not delay the return of disk space.
	ready := cl.writer.Deletions.Ready()
	if len(ready) == 0 {
		return nil
	}
	disk, removed, dirs := cl.dir.FS, map[string]bool{}, map[string]bool{}
	for _, d := range ready {
		names, err := filesOf(disk, d)
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := disk.Remove(name); err == nil {
				removed[name], dirs[path.Dir(name)] = true, true
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	cl.dir.Files.CloseIf(func(name string) bool { return removed[name] })
	maps.DeleteFunc(dirs, func(dir string, _ bool) bool { return removed[dir] })
	if err := disk.Sync(slices.Sorted(maps.Keys(dirs))...); err != nil {
		return err
	}
	cl.writer.Deletions.Done(ready)
	return nil
}

func filesOf(disk vfs.FS, d *writer.Deletion) ([]string, error) {
	if d.Base != capture.WholeLog {
		return segment.FileNames(d.Log, d.Base, d.Generation), nil
	}
	dir := d.Log.Dir()
	names, err := disk.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for i, name := range names {
		names[i] = path.Join(dir, name)
	}
	return append(names, dir), err
}

// removeEarly lets deletions free space on a disk that is too full for the checkpoint that they would wait for.
func (cl *Cleaner) removeEarly() (failures error) {
	names := cl.writer.Deletions.TakeEarly()
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		failures = errors.Join(failures, vfs.RemoveIfPresent(cl.dir.FS, name))
	}
	cl.dir.CloseFiles(names...)
	return errors.Join(failures, cl.dir.FS.Sync(segment.LogsDir))
}
