package host

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"skerry/internal/testkit/vfstest"
)

func TestProcessCounters(t *testing.T) {
	self := Process(os.Getpid())
	before, errBefore := self.CPU()
	var own unix.Timespec
	errOwn := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &own)
	after, errAfter := self.CPU()
	cpu := time.Duration(own.Nano())
	if errBefore != nil || errOwn != nil || errAfter != nil || cpu < before || cpu > after {
		t.Errorf("CPU %v (%v) is not between %v (%v) and %v (%v)", cpu, errOwn, before, errBefore, after, errAfter)
	}
	if all, none := self.ThreadCPU(""), self.ThreadCPU("no such name"); all <= 0 || none != 0 {
		t.Errorf("all threads took %v, and none %v", all, none)
	}
	for _, read := range []func() (int64, error){self.Resident, self.PeakResident} {
		if bytes, err := read(); err != nil || bytes < 1<<20 || bytes > 1<<30 {
			t.Errorf("resident memory is %d bytes, %v", bytes, err)
		}
	}
}

func TestPageCache(t *testing.T) {
	const size = 1 << 20
	dir := t.TempDir()
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil || fs.Type == unix.TMPFS_MAGIC {
		vfstest.Lacking(t, "a file in tmpfs cannot leave the page cache", err)
	}
	for name, bytes := range map[string]int{"segment": size, "empty": 0} {
		if err := os.WriteFile(filepath.Join(dir, name), make([]byte, bytes), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, step := range []struct {
		do   func(string) error
		want int64
	}{{Evict, 0}, {Preload, size}, {Evict, 0}} {
		if err := step.do(dir); err != nil {
			t.Fatal(err)
		}
		if got, err := Cached(dir); err != nil || got != step.want {
			t.Errorf("%d bytes are cached (%v), want %d", got, err, step.want)
		}
	}
}
