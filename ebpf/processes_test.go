package ebpf_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"skerry/ebpf"
)

const neighbourBytes = 8 << 20

// neighbour takes a name, and does one kind of I/O on a file.
func neighbour(arguments []string) error {
	name, kind, path := arguments[0], arguments[1], arguments[2]
	if err := os.WriteFile("/proc/self/comm", []byte(name), 0); err != nil {
		return err
	}
	flags := os.O_CREATE | os.O_RDWR
	if kind == "direct" || kind == "read" {
		flags |= unix.O_DIRECT
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if kind == "read" {
		_, err = io.ReadFull(file, aligned(neighbourBytes))
		return err
	}
	_, err = file.Write(aligned(neighbourBytes))
	if kind == "synced" {
		err = errors.Join(err, file.Sync())
	}
	return err
}

func TestNeighboursAreNamed(t *testing.T) {
	disk := newLoopDisk(t)
	dir, beside := mount(t, disk.Partition(1)), mount(t, disk.Partition(2))
	elsewhere := mount(t, newLoopDisk(t).Path())
	probes := attach(t, dir)

	for _, c := range []struct {
		name, shown, kind, path string
		read, written           uint64
	}{
		{"dd", "dd", "direct", filepath.Join(dir, "a"), 0, neighbourBytes},
		{"backup", "backup", "read", filepath.Join(dir, "a"), neighbourBytes, 0},
		{"logger", "logger", "buffered", filepath.Join(dir, "b"), 0, neighbourBytes},
		{"database", "database", "synced", filepath.Join(dir, "c"), 0, neighbourBytes},
		{"next door", "next door", "buffered", filepath.Join(beside, "d"), 0, neighbourBytes},
		{"\x1b[2J\xff", `\x1b[2J\xff`, "direct", filepath.Join(beside, "e"), 0, neighbourBytes},
		{"other disk", "other disk", "synced", filepath.Join(elsewhere, "f"), 0, 0},
	} {
		pid, _ := play(t, nil, "neighbour", c.name, c.kind, c.path)
		// Whoever sends the pages to the disk, they stay charged to the writer, and only once.
		for _, root := range []string{dir, beside} {
			syncAll(t, root)
		}
		got, found := process(probes.Snapshot(), func(p ebpf.Process) bool { return p.Name == c.shown })
		if c.read+c.written == 0 {
			if found {
				t.Errorf("%q never touched the disk, but is charged %+v", c.name, got)
			}
			continue
		}
		if !near(got.ReadBytes, c.read) || !near(got.WrittenBytes, c.written) || got.PID != pid || got.Broker ||
			got.Kernel {
			t.Errorf("%q, pid %d, read %d and wrote %d, but is charged %+v", c.name, pid, c.read, c.written, got)
		}
		if submitted := got.Requests > 0; !submitted && c.kind != "buffered" {
			t.Errorf("%q is charged no request", c.name)
		}
	}
	if own, _ := process(probes.Snapshot(), isBroker); own.PID != os.Getpid() || !near(own.WrittenBytes, 0) {
		t.Errorf("this process only synced, but is charged %+v", own)
	}
}

func syncAll(t *testing.T, dir string) {
	t.Helper()
	root, err := os.Open(dir)
	check(t, err)
	defer root.Close()
	check(t, unix.Syncfs(int(root.Fd())))
}

func isBroker(p ebpf.Process) bool { return p.Broker }

func process(s ebpf.Snapshot, match func(ebpf.Process) bool) (ebpf.Process, bool) {
	if i := slices.IndexFunc(s.Processes, match); i >= 0 {
		return s.Processes[i], true
	}
	return ebpf.Process{}, false
}

// near allows for the filesystem's own blocks.
func near(got, want uint64) bool { return got >= want && got < want+256<<10 }
