package device

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

// fakeSysfs has LVM on an encrypted mirror of sda2 and sdb, and btrfs on sdc and a second volume.
func fakeSysfs(t *testing.T) sysfs {
	root := t.TempDir()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	write := func(path, text string) {
		path = filepath.Join(root, "devices", path)
		must(os.MkdirAll(filepath.Dir(path), 0o700))
		must(os.WriteFile(path, []byte(text+"\n"), 0o600))
	}
	link := func(dir, name, device string) {
		must(os.MkdirAll(filepath.Join(root, dir), 0o700))
		must(os.Symlink(filepath.Join(root, "devices", device), filepath.Join(root, dir, name)))
	}
	for device, number := range map[string]string{
		"sda": "8:0", "sda/sda1": "8:1", "sda/sda2": "8:2", "sdb": "8:16", "sdc": "8:32", "zram0": "251:0",
		"md0": "9:0", "dm-0": "254:0", "dm-1": "254:1", "dm-2": "254:2",
	} {
		write(device+"/dev", number)
		link("dev/block", number, device)
		if strings.Contains(device, "/") {
			write(device+"/partition", "1")
		} else if strings.HasPrefix(device, "sd") {
			write(device+"/mq/0", "")
		}
	}
	for _, pair := range [][2]string{
		{"md0", "sda/sda2"}, {"md0", "sdb"}, {"dm-0", "md0"}, {"dm-1", "dm-0"}, {"dm-2", "dm-0"},
	} {
		upper, lower := pair[0], pair[1]
		link("devices/"+upper+"/slaves", filepath.Base(lower), lower)
		link("devices/"+lower+"/holders", upper, upper)
	}
	write("dm-2/dm/name", "vg-pool")
	link("fs/btrfs/some-uuid/devices", "dm-2", "dm-2")
	link("fs/btrfs/some-uuid/devices", "sdc", "sdc")
	return sysfs(root)
}

func wantStack(t *testing.T, got Stack, name, disks, sharers string) {
	t.Helper()
	var want []Number
	for text := range strings.FieldsSeq(sharers) {
		number, _ := parseNumber(text)
		want = append(want, number)
	}
	var names []string
	for _, disk := range got.Disks {
		names = append(names, disk.Name)
	}
	gotDisks := strings.Join(slices.Sorted(slices.Values(names)), " ")
	if got.Name != name || gotDisks != disks || !slices.Equal(slices.Sorted(slices.Values(got.Sharers)), want) {
		t.Errorf("got %+v, want %s on %s, shared by %v", got, name, disks, want)
	}
	for _, disk := range got.Disks {
		if disk.Queued != strings.HasPrefix(disk.Name, "sd") {
			t.Errorf("%s: Queued is %t", disk.Name, disk.Queued)
		}
	}
}

func TestStacksAreFollowedToTheirDisks(t *testing.T) {
	sys := fakeSysfs(t)
	for _, c := range []struct{ number, name, disks, sharers string }{
		{"8:32", "sdc", "sdc", "8:32"},
		{"251:0", "zram0", "zram0", "251:0"},
		{"8:1", "sda1", "sda", "8:0 8:1 8:2 9:0 254:0 254:1 254:2"},
		{"254:1", "dm-1", "sda sdb", "8:0 8:1 8:2 8:16 9:0 254:0 254:1 254:2"},
	} {
		stack, err := sys.byNumber(c.number)
		if err != nil {
			t.Fatal(err)
		}
		wantStack(t, stack, c.name, c.disks, c.sharers)
	}
}

func TestBtrfsIsFoundByItsMount(t *testing.T) {
	sys := fakeSysfs(t)
	for _, source := range []string{"/dev/sdc", "/dev/mapper/vg-pool"} {
		stack, err := sys.byMount(&procfs.MountInfo{FSType: "btrfs", Source: source, MajorMinorVer: "0:31"})
		if err != nil {
			t.Fatal(err)
		}
		wantStack(t, stack, "dm-2", "sda sdb sdc", "0:31 8:0 8:1 8:2 8:16 8:32 9:0 254:0 254:1 254:2")
	}
	_, err := sys.byMount(&procfs.MountInfo{FSType: "nfs4", Source: "host:/"})
	if err == nil || !strings.Contains(err.Error(), "nfs4") {
		t.Errorf("got %v, want an error that names the filesystem", err)
	}
}

func TestCounters(t *testing.T) {
	got, err := parseCounters("  1 2 3 4  5 6 7 8  9 10 11  12 13 14 15  16 4294967295\n")
	want := Counters{Read: Operation{1, 3, 4}, Write: Operation{5, 7, 8}, Flush: Operation{16, 0, 1<<32 - 1}, Busy: 10}
	if err != nil || got != want {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
	if since := Milliseconds(4).Since(got.Flush.Time); since != 5*time.Millisecond {
		t.Errorf("across the wrap: %v, want 5ms", since)
	}
}
