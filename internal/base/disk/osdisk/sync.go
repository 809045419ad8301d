package osdisk

import (
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"skerry/internal/base/disk/vfs"
)

const (
	// syncsAtOnce bounds the descriptors and threads of one Sync. Syncs that
	// overlap share the filesystem's commits and the device's flushes.
	syncsAtOnce = 8
	// From syncfsNames on, one sync of the whole volume is the cheaper way,
	// although it also writes out other programs' dirty pages.
	syncfsNames = 32
)

// Sync implements vfs.FS.
func (d *Disk) Sync(names ...string) error {
	if d.canSyncfs && len(names) >= syncfsNames {
		var err error
		if names, err = d.syncVolume(names); err != nil {
			return err
		}
	}
	if len(names) == 1 {
		return d.syncOne(names[0])
	}
	var group errgroup.Group
	group.SetLimit(syncsAtOnce)
	var exhausted atomic.Pointer[error]
	for _, name := range names {
		group.Go(func() error {
			err := d.syncOne(name)
			if vfs.OutOfDescriptors(err) {
				exhausted.Store(&err)
				return nil
			}
			return err
		})
	}
	// A caller may retry after running out of descriptors, so that error must not hide a failed sync.
	if err := group.Wait(); err != nil || exhausted.Load() == nil {
		return err
	}
	return *exhausted.Load()
}

func (d *Disk) syncOne(name string) error {
	var h handle
	if err := d.open(&h, name, unix.O_RDONLY); err != nil {
		return err
	}
	defer h.Close()
	stat, err := h.stat()
	if err != nil {
		return err
	}
	d.syncs.Add(1)
	if isDirectory(&stat) {
		return h.do("sync", unix.Fsync)
	}
	return h.do("sync", unix.Fdatasync)
}

// syncVolume syncs the directory's volume and returns the names that still need a
// sync of their own: those on other volumes, and one file. XFS may leave the
// device's cache unflushed after a syncfs, but not after an fdatasync.
func (d *Disk) syncVolume(names []string) (rest []string, err error) {
	root, err := d.root.stat()
	if err != nil {
		return nil, err
	}
	haveFile := false
	for _, name := range names {
		switch stat, err := d.stat(name); {
		case err != nil:
			return nil, err
		case stat.Dev != root.Dev:
			rest = append(rest, name)
		case !haveFile && !isDirectory(&stat):
			rest, haveFile = append(rest, name), true
		}
	}
	if !haveFile {
		return names, nil
	}
	d.syncs.Add(1)
	return rest, d.root.do("syncfs", unix.Syncfs)
}

// hasDurableSyncfs reports whether the filesystem is one whose syncfs waits and reports errors. FUSE's syncfs, for
// example, may do nothing.
func (d *Disk) hasDurableSyncfs() bool {
	var volume unix.Statfs_t
	if d.root.run(func(fd int) error { return unix.Fstatfs(fd, &volume) }) != nil {
		return false
	}
	switch uint32(volume.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
		return true
	}
	return false
}
