package osdisk

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"skerry/internal/base/disk/vfs"
)

// There are two locks. The lock on the directory itself lasts as long as the process, and needs no room on the volume.
// The lock on the lock file is held by the ring too, because the writes of a killed broker can still be on their way
// to the device, and must not land among those of the next broker.
const (
	lockName    = "lock"
	lockTimeout = 5 * time.Second
)

var errLocked = errors.New("another broker is using it: stop that one, or give this one its own data_dir")

// claim makes, opens and locks the directory.
func (d *Disk) claim(dir string) error {
	if err := os.MkdirAll(dir, directoryMode); err != nil {
		return err
	}
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	d.root.set(dir, fd)
	if err := d.root.flock(0); err != nil {
		return err
	}
	if err := d.openLockFile(); cannotWrite(err) {
		return nil
	} else if err != nil {
		return err
	}
	return d.lock.flock(lockTimeout)
}

func (d *Disk) openLockFile() error {
	err := d.open(&d.lock, lockName, unix.O_RDWR)
	if cannotWrite(err) {
		if d.open(&d.lock, lockName, unix.O_RDONLY) == nil {
			return nil
		}
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A new lock file means the directory's first use, whoever made it, so its path may not be durable yet.
	if err := d.syncAncestors(); err != nil {
		return err
	}
	return d.open(&d.lock, lockName, unix.O_RDWR|unix.O_CREAT)
}

func cannotWrite(err error) bool {
	return errors.Is(err, unix.EROFS) || vfs.DiskFull(err)
}

// syncAncestors makes the path to the directory durable, up to the top of its volume.
func (d *Disk) syncAncestors() error {
	child, err := d.root.stat()
	if err != nil {
		return err
	}
	// filepath.Join is avoided, since it would resolve ".." without regard to symbolic links.
	for path := d.root.name + "/.."; ; path += "/.." {
		var parent unix.Stat_t
		if unix.Stat(path, &parent) != nil || parent.Dev != child.Dev || parent.Ino == child.Ino {
			return nil
		}
		directory, err := os.Open(path)
		if errors.Is(err, fs.ErrPermission) {
			return nil // The broker cannot have made this directory.
		} else if err != nil {
			return err
		}
		d.syncs.Add(1)
		if err := errors.Join(directory.Sync(), directory.Close()); err != nil {
			return err
		}
		child = parent
	}
}

func (h *handle) flock(timeout time.Duration) error {
	for deadline := time.Now().Add(timeout); ; time.Sleep(time.Millisecond) {
		err := h.do("lock", func(fd int) error { return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) })
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		if !time.Now().Before(deadline) {
			return errLocked
		}
	}
}

// unlock releases the locks explicitly. After a mere close, a ring that the kernel is still freeing, or a child
// between fork and exec, would keep them a little longer.
func (d *Disk) unlock() (err error) {
	for _, h := range []*handle{&d.lock, &d.root} {
		if fd, ok := h.Descriptor(); ok {
			err = errors.Join(err, unix.Flock(fd, unix.LOCK_UN), h.Close())
		}
	}
	return err
}
