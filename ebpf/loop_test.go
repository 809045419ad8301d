package ebpf_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"skerry/internal/vfs/vfstest"
)

const imageBytes = 128 << 20

// loopDisk is a disk of the test's own, in memory. Nothing else does I/O on it.
type loopDisk struct {
	image, device *os.File
}

func newLoopDisk(t *testing.T) *loopDisk {
	t.Helper()
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		vfstest.Lacking(t, "a loop device takes root:", err)
	}
	defer control.Close()
	fd, err := unix.MemfdCreate("disk", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	check(t, err)
	image := os.NewFile(uintptr(fd), "disk")
	t.Cleanup(func() { image.Close() })
	check(t, image.Truncate(imageBytes))
	for {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		check(t, err)
		device, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
		if errors.Is(err, unix.ENXIO) { // another program has used it meanwhile, and it is being freed
			continue
		}
		check(t, err)
		err = unix.IoctlLoopConfigure(int(device.Fd()), &unix.LoopConfig{
			Fd: uint32(fd), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_PARTSCAN},
		})
		if errors.Is(err, unix.EBUSY) { // another program took it first, and cannot free it while it is open here
			device.Close()
			continue
		}
		t.Cleanup(func() { device.Close() })
		check(t, err)
		return &loopDisk{image, device}
	}
}

func (d *loopDisk) name() string { return filepath.Base(d.device.Name()) }

// partition makes the first or second half of the disk a partition, and returns its path.
func (d *loopDisk) partition(t *testing.T, number int) string {
	t.Helper()
	half := &unix.BlkpgPartition{Start: int64(number-1) * imageBytes / 2, Length: imageBytes / 2, Pno: int32(number)}
	request := &unix.BlkpgIoctlArg{Op: unix.BLKPG_ADD_PARTITION, Datalen: int32(unsafe.Sizeof(*half)), Data: (*byte)(unsafe.Pointer(half))}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, d.device.Fd(), unix.BLKPG, uintptr(unsafe.Pointer(request))); errno != 0 {
		t.Fatal("adding a partition:", errno)
	}
	return fmt.Sprint(d.device.Name(), "p", number)
}

// breakWrites makes every later write to the disk fail.
func (d *loopDisk) breakWrites(t *testing.T) {
	t.Helper()
	_, err := unix.FcntlInt(d.image.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE)
	check(t, err)
}

// mount makes a filesystem on device that does no I/O in the background, and returns its root.
func mount(t *testing.T, device string) string {
	t.Helper()
	mkfs := exec.Command("mkfs.ext4", "-q", "-b4096", "-O", "^has_journal", "-E", "lazy_itable_init=0,nodiscard", device)
	if out, err := mkfs.CombinedOutput(); err != nil {
		vfstest.Lacking(t, "mkfs.ext4:", err, string(out))
	}
	dir := t.TempDir()
	check(t, unix.Mount(device, dir, "ext4", unix.MS_NOATIME, ""))
	t.Cleanup(func() { check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// aligned returns memory that direct I/O accepts.
func aligned(bytes int) []byte {
	memory, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|unix.MAP_POPULATE)
	if err != nil {
		panic(err)
	}
	return memory
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
