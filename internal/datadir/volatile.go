package datadir

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"skerry/internal/base/disk/device"
	"skerry/internal/base/disk/osdisk"
)

// NoteVolatile sets d.Volatile, and logs a warning. A volatile directory is allowed, because tests use one.
func (d *Dir) NoteVolatile(log *slog.Logger) {
	if d.Volatile = Volatile(d.path); d.Volatile != "" {
		log.Warn("the data directory is not kept on a disk, so a restart or a power cut loses acknowledged records",
			"data_dir", d.path, "on", d.Volatile)
	}
}

// Volatile names the kind of volume under an existing directory, if that volume loses its files at a restart. It
// returns "" for a disk, and when it cannot tell.
func Volatile(dir string) string {
	var volume unix.Statfs_t
	if unix.Statfs(dir, &volume) != nil {
		return ""
	}
	switch uint32(volume.Type) {
	case unix.TMPFS_MAGIC:
		return "tmpfs"
	case unix.RAMFS_MAGIC:
		return "ramfs"
	}
	mounts, _ := procfs.GetMounts() // without them, the other checks still hold
	if inPrivateTmp(dir, mounts) {
		return "the service's private temporary directory"
	}
	if uint32(volume.Type) == unix.OVERLAYFS_SUPER_MAGIC {
		return volatileOverlay(dir, &volume, mounts)
	}
	stack, _ := device.Under(dir) // a network's or a pool's volume has no disks to show
	return memoryDisk(stack.Disks)
}

func memoryDisk(disks []device.Disk) string {
	for _, disk := range disks {
		if driver := strings.TrimRight(disk.Name, "0123456789"); driver == "zram" || driver == "ram" {
			return "the RAM disk " + disk.Name
		}
	}
	return ""
}

// inPrivateTmp detects the /tmp and /var/tmp of systemd's PrivateTmp, which are deleted when the service stops.
func inPrivateTmp(dir string, mounts []*procfs.MountInfo) bool {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_MNT_ID, &stat) != nil {
		return false
	}
	for _, mount := range mounts {
		if uint64(mount.MountID) == stat.Mnt_id {
			return strings.Contains(mount.Root, "/systemd-private-")
		}
	}
	return false
}

// volatileOverlay checks an overlay's upper layer, which takes all writes. The layer's path is often not valid for this
// process, since a container runtime or an initramfs mounted it under another root.
func volatileOverlay(dir string, overlay *unix.Statfs_t, mounts []*procfs.MountInfo) string {
	under := ""
	if upper := findUpper(overlay, mounts); upper != "" {
		under = Volatile(upper)
	} else if writesStayInMemory(dir) {
		under = "memory"
	}
	if under == "" {
		return ""
	}
	return "an overlay over " + under
}

// findUpper identifies the upper directory by the size of its volume, which an overlay reports as its own.
func findUpper(overlay *unix.Statfs_t, mounts []*procfs.MountInfo) string {
	for _, mount := range mounts {
		var volume unix.Statfs_t
		upper := mount.SuperOptions["upperdir"]
		if filepath.IsAbs(upper) && unix.Statfs(upper, &volume) == nil && volume.Type != overlay.Type &&
			volume.Blocks == overlay.Blocks && volume.Files == overlay.Files {
			return upper
		}
	}
	return ""
}

// writesStayInMemory tests a scratch file. On tmpfs and ramfs, the file has no extents and its page cannot be evicted
// even after a sync. Some disk filesystems, such as UBIFS, show one of those signs, but not both.
func writesStayInMemory(dir string) bool {
	file, err := os.CreateTemp(dir, ".skerry-scratch-")
	if err != nil {
		return false
	}
	defer file.Close()
	fd := int(file.Fd())
	if os.Remove(file.Name()) != nil || hasExtents(fd) {
		return false
	}
	_, err = file.Write(make([]byte, os.Getpagesize()))
	err = errors.Join(err, file.Sync(), unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED))
	return err == nil && osdisk.PagesResident(fd, 0, 1)
}

func hasExtents(fd int) bool {
	const fiemap = 0xc020660b // FS_IOC_FIEMAP
	request := struct {
		start, length uint64
		_             [4]uint32
	}{length: 1}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), fiemap, uintptr(unsafe.Pointer(&request)))
	return errno != unix.EOPNOTSUPP
}
