// Package loopfs gives a test a real filesystem of its own. It takes root.
//
// A Volume can fill up and lose power. A Disk has no neighbours, and its writes can fail.
package loopfs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"skerry/internal/testkit/vfstest"
)

// Kinds are the filesystems that edge boxes have.
var Kinds = []string{"ext4", "xfs", "btrfs"}

// The ioctl that all share, and its flag for writing nothing more.
const (
	shutDown   = 0x8004587D
	noLogFlush = 2
)

// A Volume is a sparse image, mounted through a loop device until the test ends.
type Volume struct {
	Dir string

	tester
	image  string
	device uint64 // of the mount, or 0 while there is none
}

// New makes and mounts a volume. XFS needs at least 300 MB.
func New(t testing.TB, kind string, bytes int64) *Volume {
	t.Helper()
	if _, err := exec.LookPath("mkfs." + kind); err != nil || os.Geteuid() != 0 {
		vfstest.Lacking(t, "a loop filesystem takes root and mkfs."+kind)
	}
	v := &Volume{Dir: t.TempDir(), tester: tester{t}, image: filepath.Join(t.TempDir(), "image")}
	v.check(os.WriteFile(v.image, nil, 0o600))
	v.check(os.Truncate(v.image, bytes))
	v.run("mkfs."+kind, "-q", v.image)
	v.mount()
	t.Cleanup(func() {
		if v.device != 0 {
			v.check(unix.Unmount(v.Dir, unix.MNT_DETACH))
		}
	})
	return v
}

// CutPower loses all that has not been synced, and fails all I/O until Reboot.
func (v *Volume) CutPower() {
	v.t.Helper()
	dir, err := os.Open(v.Dir)
	v.check(err)
	defer dir.Close()
	var target, parent unix.Stat_t
	v.check(unix.Fstat(int(dir.Fd()), &target))
	v.check(unix.Stat(filepath.Dir(v.Dir), &parent))
	if target.Dev != v.device || target.Dev == parent.Dev {
		v.t.Fatalf("%s is not the test's own mount", v.Dir)
	}
	v.check(unix.IoctlSetPointerInt(int(dir.Fd()), shutDown, noLogFlush))
}

// Reboot mounts the volume again, once nothing uses it.
func (v *Volume) Reboot() {
	v.t.Helper()
	// The kernel closes a killed process's ring a little later.
	v.await("the unmount", func() bool { return !errors.Is(unix.Unmount(v.Dir, 0), unix.EBUSY) })
	// A mount namespace that was made meanwhile keeps the dead filesystem, and mount would use that one again.
	backing := fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(v.device), unix.Minor(v.device))
	v.device = 0
	v.await("the loop device to be free", func() bool {
		image, _ := os.ReadFile(backing) // it is gone if the device is
		return strings.TrimSpace(string(image)) != v.image
	})
	v.mount()
}

func (v *Volume) await(what string, done func() bool) {
	v.t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			v.t.Fatal("gave up waiting for", what)
		}
	}
}

func (v *Volume) mount() {
	v.t.Helper()
	v.run("mount", "-o", "loop,noatime", v.image, v.Dir)
	var stat unix.Stat_t
	v.check(unix.Stat(v.Dir, &stat))
	v.device = stat.Dev
}

// tester fails its test at the first error.
type tester struct{ t testing.TB }

func (v tester) run(name string, args ...string) {
	v.t.Helper()
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		v.t.Fatalf("%s: %v\n%s", name, err, output)
	}
}

func (v tester) check(err error) {
	v.t.Helper()
	if err != nil {
		v.t.Fatal(err)
	}
}
