package loopfs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"skerry/internal/testkit/vfstest"
)

// A Disk is a loop device in memory, on which nothing but its test does I/O.
type Disk struct {
	tester
	bytes         int64
	image, device *os.File
}

// Available reports whether this process can make a Disk and Mount it.
func Available() bool {
	_, err := exec.LookPath("mkfs.ext4")
	return err == nil && os.Geteuid() == 0 && unix.Access(control, unix.W_OK) == nil
}

const control = "/dev/loop-control"

// NewDisk makes a disk that lasts until the test ends. Only what is written to it takes memory.
func NewDisk(t testing.TB, bytes int64) *Disk {
	t.Helper()
	if !Available() {
		vfstest.Lacking(t, "a loop device takes root and mkfs.ext4")
	}
	d := &Disk{tester: tester{t}, bytes: bytes}
	loops, err := os.Open(control)
	d.check(err)
	defer loops.Close()
	fd, err := unix.MemfdCreate("disk", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	d.check(err)
	d.image = os.NewFile(uintptr(fd), "disk")
	t.Cleanup(func() { d.image.Close() })
	d.check(d.image.Truncate(bytes))
	for {
		number, err := unix.IoctlRetInt(int(loops.Fd()), unix.LOOP_CTL_GET_FREE)
		d.check(err)
		device, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
		d.check(err)
		err = unix.IoctlLoopConfigure(int(device.Fd()), &unix.LoopConfig{
			Fd: uint32(fd), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_PARTSCAN},
		})
		if errors.Is(err, unix.EBUSY) { // another program took it first
			device.Close()
			continue
		}
		t.Cleanup(func() { device.Close() })
		d.check(err)
		d.device = device
		return d
	}
}

// Path names the device.
func (d *Disk) Path() string { return d.device.Name() }

// Partition makes the first or second half of the disk a partition, and returns its path.
func (d *Disk) Partition(number int) string {
	d.t.Helper()
	half := &unix.BlkpgPartition{Start: int64(number-1) * d.bytes / 2, Length: d.bytes / 2, Pno: int32(number)}
	request := &unix.BlkpgIoctlArg{
		Op: unix.BLKPG_ADD_PARTITION, Datalen: int32(unsafe.Sizeof(*half)), Data: (*byte)(unsafe.Pointer(half)),
	}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, d.device.Fd(), unix.BLKPG, uintptr(unsafe.Pointer(request)))
	if errno != 0 {
		d.t.Fatal("adding a partition:", errno)
	}
	return fmt.Sprint(d.Path(), "p", number)
}

// Flush syncs the device.
func (d *Disk) Flush() {
	d.t.Helper()
	d.check(d.device.Sync())
}

// BreakWrites makes every later write to the disk fail.
func (d *Disk) BreakWrites() {
	d.t.Helper()
	_, err := unix.FcntlInt(d.image.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE)
	d.check(err)
}

// Mount makes ext4 on the path of a Disk or of its partition, mounts it until the test ends, and returns its root.
func Mount(t testing.TB, path string, mkfsOptions ...string) string {
	t.Helper()
	on := tester{t}
	on.run("mkfs.ext4", slices.Concat([]string{"-q"}, mkfsOptions, []string{path})...)
	dir := t.TempDir()
	on.check(unix.Mount(path, dir, "ext4", unix.MS_NOATIME, ""))
	t.Cleanup(func() { on.check(unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}
