package osdisk_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"skerry/internal/base/disk/osdisk"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/testkit/vfstest"
)

var quiet = slog.New(slog.DiscardHandler)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%q is missing from: %v", part, got)
		}
	}
}

func onBothBackends(t *testing.T, test func(t *testing.T, disk *osdisk.Disk, dir string)) {
	for _, backend := range vfstest.Backends {
		t.Run(backend, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "new", "data")
			test(t, vfstest.OpenDisk(t, dir, backend), dir)
		})
	}
}

func create(t testing.TB, disk vfs.FS, name string, mode vfs.Mode) vfs.File {
	t.Helper()
	f, err := disk.Open(name, vfs.Write|vfs.Create|mode)
	check(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func writeBlock(disk vfs.FS, kind vfs.Kind, f vfs.File) error {
	return vfs.Do(disk, &vfs.Op{Kind: kind, File: f, Buffers: [][]byte{vfstest.Aligned(disk, disk.BlockSize())}})
}

func TestOpenRefusals(t *testing.T) {
	dir := t.TempDir()
	_, err := osdisk.Open(dir, "uring", quiet)
	wantText(t, err, `storage.io is "uring"`, `"io_uring"`)

	file := filepath.Join(dir, "file")
	check(t, os.WriteFile(file, nil, 0o600))
	_, err = osdisk.Open(file, "auto", quiet)
	wantText(t, err, file, "not a directory")
}

func TestLock(t *testing.T) {
	onBothBackends(t, func(t *testing.T, disk *osdisk.Disk, dir string) {
		_, err := osdisk.Open(dir, "auto", quiet)
		wantText(t, err, dir, "another broker")
		check(t, disk.Close())
		vfstest.OpenDisk(t, dir, disk.Backend())

		check(t, os.Remove(filepath.Join(dir, "lock")))
		_, err = osdisk.Open(dir, "auto", quiet)
		wantText(t, err, "another broker")
	})
}

func TestFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	disk := vfstest.OpenDisk(t, dir, "syscall")
	check(t, disk.Mkdir("d"))
	create(t, disk, "d/f", 0)
	for name, want := range map[string]fs.FileMode{".": 0o700, "d": 0o700, "d/f": 0o600, "lock": 0o600} {
		info, err := os.Stat(filepath.Join(dir, name))
		check(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %o, want %o", name, got, want)
		}
	}
}

// dirty reports whether the page cache holds bytes of f that the device does not.
func dirty(t *testing.T, f vfs.File) bool {
	t.Helper()
	fd, _ := f.Descriptor()
	var stat unix.Cachestat_t
	if err := unix.Cachestat(uint(fd), &unix.CachestatRange{}, &stat, 0); err != nil {
		vfstest.Lacking(t, "cachestat:", err)
	}
	return stat.Dirty+stat.Writeback > 0
}

func TestDurableCallsLeaveNothingDirty(t *testing.T) {
	onBothBackends(t, func(t *testing.T, disk *osdisk.Disk, _ string) {
		f := create(t, disk, "durable", 0)
		check(t, writeBlock(disk, vfs.OpWriteDurable, f))
		if dirty(t, f) {
			t.Error("a durable write stayed in the page cache")
		}
		for _, count := range []int{1, 10, 40} {
			names, files := make([]string, count), make([]vfs.File, count)
			for i := range count {
				names[i] = fmt.Sprint(i)
				files[i] = create(t, disk, names[i], 0)
				check(t, writeBlock(disk, vfs.OpWrite, files[i]))
			}
			check(t, disk.Sync(names...))
			if i := slices.IndexFunc(files, func(f vfs.File) bool { return dirty(t, f) }); i >= 0 {
				t.Errorf("file %d of %d stayed in the page cache", i, count)
			}
		}
	})
}

func TestManyNamesTakeTwoSyncs(t *testing.T) {
	dir := t.TempDir()
	var volume unix.Statfs_t
	check(t, unix.Statfs(dir, &volume))
	if volume.Type != unix.EXT4_SUPER_MAGIC && volume.Type != unix.XFS_SUPER_MAGIC {
		vfstest.Lacking(t, "needs ext4 or XFS")
	}
	disk, names := vfstest.OpenDisk(t, dir, "syscall"), []string{"."}
	for i := range 40 {
		create(t, disk, fmt.Sprint(i), 0)
		names = append(names, fmt.Sprint(i))
	}
	before := disk.Stats().Syncs
	check(t, disk.Sync(names...))
	if syncs := disk.Stats().Syncs - before; syncs != 2 {
		t.Errorf("%d syncs", syncs)
	}
}

// committer returns a function that writes a page and waits, as a journal would.
func committer(t testing.TB, disk vfs.FS, kind vfs.Kind) func() {
	memory, err := unix.Mmap(-1, 0, disk.BlockSize(), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	check(t, err)
	t.Cleanup(func() { check(t, unix.Munmap(memory)) })
	result := make(chan error, 1)
	ops := []*vfs.Op{{
		Kind: kind, File: create(t, disk, "journal", vfs.Direct), Buffers: [][]byte{memory},
		Done: func(err error) { result <- err },
	}}
	return func() {
		disk.Submit(ops...)
		if err := <-result; err != nil {
			t.Fatal(err)
		}
	}
}

func TestSubmitDoesNotAllocate(t *testing.T) {
	onBothBackends(t, func(t *testing.T, disk *osdisk.Disk, _ string) {
		if allocations := testing.AllocsPerRun(100, committer(t, disk, vfs.OpWrite)); allocations > 0 {
			t.Errorf("%v allocations a write", allocations)
		}
	})
}

func TestCloseLeavesNoDescriptors(t *testing.T) {
	onBothBackends(t, func(t *testing.T, first *osdisk.Disk, dir string) {
		check(t, first.Close())
		before, err := os.ReadDir("/proc/self/fd")
		check(t, err)
		disk := vfstest.OpenDisk(t, dir, first.Backend())
		_, listErr := disk.List(".")
		check(t, errors.Join(listErr, disk.Sync(".", "lock"), disk.Close()))
		after, err := os.ReadDir("/proc/self/fd")
		check(t, err)
		if len(after) != len(before) {
			t.Errorf("descriptors went from %d to %d", len(before), len(after))
		}
	})
}

func BenchmarkDurableWrite(b *testing.B) {
	for _, backend := range vfstest.Backends {
		b.Run(backend, func(b *testing.B) {
			commit := committer(b, vfstest.OpenDisk(b, b.TempDir(), backend), vfs.OpWriteDurable)
			for b.Loop() {
				commit()
			}
		})
	}
}

func BenchmarkOpenAndClose(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		disk, err := osdisk.Open(dir, "auto", quiet)
		check(b, err)
		check(b, disk.Close())
	}
}
