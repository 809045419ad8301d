package osdisk

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// btrfs frees an extent only once no part of it is in a file, so a file that may be cut short needs small ones.
	btrfsExtentBytes = 1 << 20
	// Below scarceBytes of free space, the space that the broker has freed must show at once, or the store would drop
	// more records to make room. Below exhaustedBytes, the space that other programs have freed must show too.
	scarceBytes, exhaustedBytes = 512 << 20, 4 << 20

	noCopyOnWrite = 0x00800000 // FS_NOCOW_FL
	btrfsSync     = 0x9408     // BTRFS_IOC_SYNC
)

// btrfs holds the state that is needed to keep the promises of vfs.FS on that filesystem. It is nil on any other.
type btrfs struct {
	changed  atomic.Bool // since the last sync
	lastSync atomic.Pointer[time.Time]
}

func (d *Disk) detectBtrfs() {
	if volume, err := d.statfs(); err == nil && uint32(volume.Type) == unix.BTRFS_SUPER_MAGIC {
		d.btrfs = new(btrfs)
		d.btrfs.lastSync.Store(new(time.Time))
	}
}

// noteChange follows each call that may have freed space, or taken much.
func (b *btrfs) noteChange() {
	if b != nil {
		b.changed.Store(true)
	}
}

// catchUp reports whether it has made btrfs bring its count of free space up to date.
// By itself, btrfs does so only when it commits, every 30 seconds.
func (b *btrfs) catchUp(root *handle, free int64) bool {
	if b == nil || free >= scarceBytes {
		return false
	}
	if !b.changed.Swap(false) && (free >= exhaustedBytes || time.Since(*b.lastSync.Load()) < time.Second) {
		return false
	}
	b.lastSync.Store(new(time.Now()))
	// Unlike syncfs, this does not use up the report of a failed write, which Sync has to see.
	return root.run(func(fd int) error { return unix.IoctlSetInt(fd, btrfsSync, 0) }) == nil
}

// writeInPlace turns copy-on-write off, which btrfs allows only while a file is empty. Otherwise
// each write over an earlier one, as to the journal or to a partial block, needs free space.
func (f *file) writeInPlace() {
	// A failure is harmless: the store then finds the space for such writes in its reserve.
	_ = f.run(func(fd int) error {
		flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
		if err != nil {
			return err
		}
		return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags|noCopyOnWrite))
	})
}

// Close frees the space of a file that has been removed.
func (f *file) Close() error {
	if f.disk.btrfs != nil {
		if stat, err := f.stat(); err == nil && stat.Nlink == 0 {
			defer f.disk.btrfs.noteChange()
		}
	}
	return f.handle.Close()
}
