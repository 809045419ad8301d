// Package device finds the block devices under a directory, and reads the kernel's statistics for them.
package device

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Number is a device number in the kernel's own encoding, which is not that of stat(2).
type Number uint32

func parseNumber(text string) (Number, error) {
	const minorBits = 20
	var major, minor Number
	_, err := fmt.Sscanf(text, "%d:%d", &major, &minor)
	return major<<minorBits | minor, err
}

// Disk is a whole device with none beneath it.
type Disk struct {
	Name   string
	Number Number
	// Queued is false for a driver that has no requests to time, such as zram's.
	Queued bool
	dir    string
}

// A Stack is the block devices beneath a filesystem.
type Stack struct {
	// Name is the device that holds the filesystem.
	Name  string
	Disks []Disk
	// Sharers are all the devices through which the disks can be reached: the disks, their partitions, and whatever is
	// built on those.
	Sharers []Number
}

// Under finds the stack beneath dir, or beneath the place where dir would be made.
func Under(dir string) (Stack, error) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_MNT_ID, &stat)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return Under(parent)
	} else if err != nil {
		return Stack{}, fmt.Errorf("stat %s: %w", dir, err)
	}
	const sys = sysfs("/sys")
	if stack, err := sys.byNumber(fmt.Sprintf("%d:%d", stat.Dev_major, stat.Dev_minor)); err == nil {
		return stack, nil
	}
	mounts, err := procfs.GetMounts()
	if err != nil {
		return Stack{}, err
	}
	for _, mount := range mounts {
		if uint64(mount.MountID) == stat.Mnt_id {
			return sys.byMount(mount)
		}
	}
	return Stack{}, fmt.Errorf("/sys shows no block device under %s", dir)
}

// sysfs is where sysfs is mounted. A device is known by its directory there, with links resolved.
type sysfs string

func (s sysfs) byNumber(number string) (Stack, error) {
	dir, err := filepath.EvalSymlinks(filepath.Join(string(s), "dev/block", number))
	if err != nil {
		return Stack{}, err
	}
	return stackOf(dir)
}

// byMount finds the stack from a mount. It is for btrfs, whose files carry the number of no real device.
func (s sysfs) byMount(mount *procfs.MountInfo) (Stack, error) {
	if mount.FSType == "btrfs" {
		volumes, _ := filepath.Glob(filepath.Join(string(s), "fs/btrfs/*/devices"))
		for _, volume := range volumes {
			members := linked(volume)
			if !slices.ContainsFunc(members, func(dir string) bool { return isSource(dir, mount.Source) }) {
				continue
			}
			stack, err := stackOf(members...)
			if err != nil {
				return Stack{}, err
			}
			own, err := parseNumber(mount.MajorMinorVer)
			stack.Sharers = append(stack.Sharers, own)
			return stack, err
		}
	}
	return Stack{}, fmt.Errorf("the data directory is on %s, and /sys shows no block device under it", mount.FSType)
}

// isSource reports whether a device is the source of a mount. It compares names, because a service's private /dev has
// no disks to look up.
func isSource(dir, source string) bool {
	mapped, _ := os.ReadFile(filepath.Join(dir, "dm/name"))
	return source == "/dev/"+filepath.Base(dir) || source == "/dev/mapper/"+strings.TrimSpace(string(mapped))
}

func stackOf(tops ...string) (Stack, error) {
	stack := Stack{Name: filepath.Base(tops[0])}
	for _, dir := range reach(tops, beneath) {
		if len(beneath(dir)) > 0 {
			continue
		}
		number, err := numberOf(dir)
		if err != nil {
			return Stack{}, err
		}
		stack.Disks = append(stack.Disks,
			Disk{Name: filepath.Base(dir), Number: number, Queued: has(dir, "mq"), dir: dir})
		for _, sharer := range reach([]string{dir}, above) {
			if number, err := numberOf(sharer); err == nil && !slices.Contains(stack.Sharers, number) {
				stack.Sharers = append(stack.Sharers, number)
			}
		}
	}
	return stack, nil
}

// reach returns start and all that next leads to, each once.
func reach(start []string, next func(string) []string) []string {
	found := slices.Clone(start)
	for i := 0; i < len(found); i++ {
		for _, dir := range next(found[i]) {
			if !slices.Contains(found, dir) {
				found = append(found, dir)
			}
		}
	}
	return found
}

func beneath(dir string) []string {
	if has(dir, "partition") {
		return []string{filepath.Dir(dir)}
	}
	return linked(filepath.Join(dir, "slaves"))
}

func above(dir string) []string {
	dirs := linked(filepath.Join(dir, "holders"))
	partitions, _ := filepath.Glob(filepath.Join(dir, "*/partition"))
	for _, marker := range partitions {
		dirs = append(dirs, filepath.Dir(marker))
	}
	return dirs
}

// linked resolves the links in dir, which need not exist.
func linked(dir string) (targets []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if target, err := filepath.EvalSymlinks(filepath.Join(dir, entry.Name())); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

func has(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

func numberOf(dir string) (Number, error) {
	text, err := os.ReadFile(filepath.Join(dir, "dev"))
	if err != nil {
		return 0, err
	}
	return parseNumber(string(text))
}
