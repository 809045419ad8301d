package host

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"skerry/internal/testkit/vfstest"
)

func TestCgroupParent(t *testing.T) {
	root := t.TempDir()
	for dir, given := range map[string]string{"": "cpu memory\n", "user": "memory pids\n", "user/shell": ""} {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o750); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(root, dir, "cgroup.subtree_control"), []byte(given), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for memberships, want := range map[string]Cgroup{
		"5:cpu:/\n4:memory:/job\n0::/\n": {filepath.Join(root, "memory/job"), cgroupV1},
		"0::/user/shell\n":               {filepath.Join(root, "user"), cgroupV2},
		"0::/\n":                         {root, cgroupV2},
	} {
		if dir, names, err := cgroupParent(root, memberships); err != nil || (Cgroup{dir, names}) != want {
			t.Errorf("%q: got %s, %v, %v", memberships, dir, names, err)
		}
	}
	if dir, _, err := cgroupParent(t.TempDir(), "0::/\n"); err == nil {
		t.Errorf("got %s where there is no memory controller", dir)
	}
}

func TestCgroupCountsMemoryAndKills(t *testing.T) {
	c, err := NewCgroup(32 << 20)
	if err != nil {
		vfstest.Lacking(t, "this user cannot make a cgroup:", err)
	}
	t.Cleanup(func() {
		if err := c.Remove(); err != nil {
			t.Error(err)
		}
	})
	dd := func(args ...string) (kills int64, err error) {
		argv := append(append(c.Wrapper(), "dd", "if=/dev/zero"), args...)
		err = exec.CommandContext(t.Context(), argv[0], argv[1:]...).Run()
		kills, readErr := c.Kills()
		if readErr != nil {
			t.Fatal(readErr)
		}
		return kills, err
	}
	if kills, err := dd("of="+filepath.Join(t.TempDir(), "file"), "bs=1M", "count=8"); kills != 0 || err != nil {
		t.Fatalf("writing a file: %d kills, %v", kills, err)
	}
	if own, cache, err := c.Usage(); own+cache < 4<<20 || err != nil {
		t.Errorf("after 8 MiB were written: %d own, %d cache, %v", own, cache, err)
	}
	if kills, err := dd("of=/dev/null", "bs=64M", "count=1"); kills != 1 || err == nil {
		t.Errorf("filling 64 MiB: %d kills, %v", kills, err)
	}
}
