// Package vfstest opens each kind of disk for tests, and holds the tests that
// all of them must pass.
package vfstest

import (
	"log/slog"
	"os"
	"testing"

	"skerry/internal/base/disk/osdisk"
	"skerry/internal/base/disk/uring"
)

// Backends are the values of storage.io that name a back end.
var Backends = []string{"io_uring", "syscall"}

// NeedRing skips the test if the kernel refuses io_uring. In CI it fails instead.
func NeedRing(t testing.TB) {
	t.Helper()
	if err := uring.Probe(); err != nil {
		Lacking(t, err)
	}
}

// Lacking skips a test for which the machine lacks something. In CI it fails instead.
func Lacking(t testing.TB, why ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(why...)
	}
	t.Skip(why...)
}

// OpenDisk opens a real disk, and closes it when the test ends.
func OpenDisk(t testing.TB, dir, backend string) *osdisk.Disk {
	t.Helper()
	want := backend
	if want == "io_uring" {
		NeedRing(t)
		backend = "auto" // an older tmpfs has no O_DIRECT, which is no fault of ours
	}
	disk, err := osdisk.Open(dir, backend, slog.New(slog.NewTextHandler(t.Output(), nil)))
	check(t, err)
	t.Cleanup(func() { check(t, disk.Close()) })
	if disk.Backend() != want {
		Lacking(t, "got the", disk.Backend(), "back end: set TMPDIR to a filesystem with direct I/O")
	}
	return disk
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
