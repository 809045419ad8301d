package ebpf_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"skerry/internal/testkit/loopfs"
)

func newLoopDisk(t *testing.T) *loopfs.Disk { return loopfs.NewDisk(t, 128<<20) }

// mount makes a filesystem on device that does no I/O in the background, and returns its root.
func mount(t *testing.T, device string) string {
	return loopfs.Mount(t, device, "-b4096", "-O", "^has_journal", "-E", "lazy_itable_init=0,nodiscard")
}

// aligned returns memory that direct I/O accepts.
func aligned(bytes int) []byte {
	memory, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_ANON|unix.MAP_PRIVATE|unix.MAP_POPULATE)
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
