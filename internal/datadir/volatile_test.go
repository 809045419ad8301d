package datadir

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"skerry/internal/base/disk/device"
	"skerry/internal/testkit/loopfs"
	"skerry/internal/testkit/vfstest"
)

func subdir(t *testing.T, parent, name string) string {
	t.Helper()
	dir := filepath.Join(parent, name)
	must(t, os.MkdirAll(dir, 0o700))
	return dir
}

func mountAt(t *testing.T, dir, source, kind string, flags uintptr, options string) string {
	t.Helper()
	must(t, unix.Mount(source, dir, kind, flags, options))
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func TestVolatileVolumesAreToldFromDisks(t *testing.T) {
	if !loopfs.Available() {
		vfstest.Lacking(t, "mounting needs root")
	}
	disk := loopfs.Mount(t, loopfs.NewDisk(t, 32<<20).Path())
	want := func(dir, volume string) {
		t.Helper()
		if got := Volatile(dir); got != volume {
			t.Errorf("%s: got %q, want %q", dir, got, volume)
		}
	}
	for _, c := range []struct{ dir, plain, overlay, hidden string }{
		{disk, "", "", ""},
		{
			mountAt(t, t.TempDir(), "none", "tmpfs", 0, "size=1m"), "tmpfs", "an overlay over tmpfs",
			"an overlay over memory",
		},
		{mountAt(t, t.TempDir(), "none", "ramfs", 0, ""), "ramfs", "an overlay over ramfs", "an overlay over memory"},
	} {
		want(c.dir, c.plain)
		layers := subdir(t, c.dir, "layers")
		options := "lowerdir=" + t.TempDir() + ",upperdir=" + subdir(t, layers, "up") + ",workdir=" + subdir(t,
			layers, "work")
		overlay := mountAt(t, t.TempDir(), "overlay", "overlay", 0, options)
		want(overlay, c.overlay)

		// As in a container, or after an initramfs: the upper directory's path now leads to another volume.
		subdir(t, mountAt(t, layers, "none", "tmpfs", 0, "size=2m"), "up")
		want(overlay, c.hidden)
		if left, _ := os.ReadDir(overlay); len(left) > 0 {
			t.Errorf("%v was left behind", left)
		}
	}
	private := mountAt(t, t.TempDir(), subdir(t, disk, "systemd-private-1-skerry.service-2/tmp"), "", unix.MS_BIND, "")
	want(subdir(t, private, "data"), "the service's private temporary directory")
}

func TestRAMDisksAreKnownByName(t *testing.T) {
	for name, volatile := range map[string]bool{"zram1": true, "ram0": true, "mmcblk0": false, "sda": false} {
		if got := memoryDisk([]device.Disk{{Name: "sdb"}, {Name: name}}); (got != "") != volatile {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
