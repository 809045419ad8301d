package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroupNames are the files and fields that differ between the two versions of the memory controller.
type cgroupNames struct {
	limit, swapLimit, events string
	anonymous, cache         string
}

var (
	cgroupV1 = cgroupNames{"memory.limit_in_bytes", "memory.memsw.limit_in_bytes", "memory.oom_control", "rss", "cache"}
	cgroupV2 = cgroupNames{"memory.max", "memory.swap.max", "memory.events", "anon", "file"}
)

// A Cgroup limits the memory of its processes, and gives them no swap.
type Cgroup struct {
	dir   string
	names cgroupNames
}

// NewCgroup makes a cgroup as near to this process's own as it can be, and changes no other.
func NewCgroup(limitBytes int64) (*Cgroup, error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	parent, names, err := cgroupParent(cgroupRoot, string(memberships))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "skerry-bench-")
	if err != nil {
		return nil, err
	}
	c := &Cgroup{dir, names}
	if err := c.setLimit(limitBytes); err != nil {
		return nil, errors.Join(err, c.Remove())
	}
	return c, nil
}

func cgroupParent(root, memberships string) (string, cgroupNames, error) {
	var unified string
	for line := range strings.Lines(memberships) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			return filepath.Join(root, controllers, path), cgroupV1, nil
		}
		if controllers == "" {
			unified = path
		}
	}
	// In version 2, a cgroup that has processes cannot give controllers to its children.
	for dir := filepath.Join(root, unified); strings.HasPrefix(dir, root); dir = filepath.Dir(dir) {
		given, _ := os.ReadFile(filepath.Join(dir, "cgroup.subtree_control"))
		if slices.Contains(strings.Fields(string(given)), "memory") {
			return dir, cgroupV2, nil
		}
	}
	return "", cgroupNames{}, errors.New("no cgroup offers the memory controller")
}

func (c *Cgroup) setLimit(bytes int64) error {
	limit, swap := strconv.FormatInt(bytes, 10), "0"
	if c.names == cgroupV1 {
		swap = limit // it counts memory and swap together
	}
	if err := os.WriteFile(filepath.Join(c.dir, c.names.limit), []byte(limit), 0); err != nil {
		return err
	}
	swapFile := filepath.Join(c.dir, c.names.swapLimit)
	if _, err := os.Stat(swapFile); errors.Is(err, fs.ErrNotExist) { // the kernel does not account for swap
		return nil
	}
	return os.WriteFile(swapFile, []byte(swap), 0)
}

// Wrapper is a command that joins the cgroup and then becomes its arguments, so that all their memory is charged.
func (c *Cgroup) Wrapper() []string {
	return []string{"/bin/sh", "-c", `echo $$ >"$0" && exec "$@"`, filepath.Join(c.dir, "cgroup.procs")}
}

// Usage returns the memory that the processes hold, and the page cache, which the kernel can take back.
func (c *Cgroup) Usage() (own, cache int64, err error) {
	stat, err := c.numbers("memory.stat")
	shared := stat["shmem"] // counted as cache, though it has no file to go back to
	return stat[c.names.anonymous] + shared, stat[c.names.cache] - shared, err
}

// Kills counts the processes that the kernel has killed for lack of memory.
func (c *Cgroup) Kills() (int64, error) {
	events, err := c.numbers(c.names.events)
	return events["oom_kill"], err
}

func (c *Cgroup) numbers(file string) (map[string]int64, error) {
	text, err := os.ReadFile(filepath.Join(c.dir, file))
	if err != nil {
		return nil, err
	}
	numbers := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		numbers[name], _ = strconv.ParseInt(value, 10, 64) // only some unused limits do not fit
	}
	return numbers, nil
}

// Remove removes the cgroup, whose processes must have ended.
func (c *Cgroup) Remove() error {
	if err := os.Remove(c.dir); err != nil {
		return fmt.Errorf("remove the cgroup: %w", err)
	}
	return nil
}
