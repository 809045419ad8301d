// Package host measures processes, the disk and the page cache from outside,
// with the kernel's own counters, so that every broker is measured alike.
package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Process is a process id.
type Process int

// CPU is the user and system time of all threads, io_uring's workers included.
// It is the counter behind /proc/PID/stat, not rounded to 10 ms ticks.
func (p Process) CPU() (time.Duration, error) {
	const schedulerClock = 2 // the id is built as clock_getcpuclockid(3) builds it
	var t unix.Timespec
	if err := unix.ClockGettime(int32(^p<<3|schedulerClock), &t); err != nil {
		return 0, fmt.Errorf("CPU time of process %d: %w", p, err)
	}
	return time.Duration(t.Nano()), nil
}

// ThreadCPU is the CPU time of the living threads whose names start with prefix.
func (p Process) ThreadCPU(prefix string) time.Duration {
	var total time.Duration
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", p))
	for _, thread := range threads {
		// A thread that has just ended reads as empty.
		if name, _ := os.ReadFile(thread + "/comm"); strings.HasPrefix(string(name), prefix) {
			var running time.Duration
			times, _ := os.ReadFile(thread + "/schedstat")
			_, _ = fmt.Sscan(string(times), &running)
			total += running
		}
	}
	return total
}

// Resident is the resident memory in bytes.
func (p Process) Resident() (int64, error) { return p.memory("VmRSS") }

// PeakResident is the most that Resident has been.
func (p Process) PeakResident() (int64, error) { return p.memory("VmHWM") }

// Written is the bytes that the process has sent to a disk, or has dirtied in the page cache.
func (p Process) Written() (int64, error) {
	return procNumber(fmt.Sprintf("/proc/%d/io", p), "write_bytes")
}

func (p Process) memory(name string) (int64, error) {
	kib, err := procNumber(fmt.Sprintf("/proc/%d/status", p), name)
	return kib << 10, err
}

// procField finds a "name: value" line in a file of /proc.
func procField(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}

func procNumber(path, name string) (int64, error) {
	value, err := procField(path, name)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSuffix(value, " kB"), 10, 64)
}
