package ebpf_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"skerry/ebpf"
	"skerry/internal/testkit/vfstest"
)

// attach loads every probe.
func attach(t *testing.T, dir string) *ebpf.Probes {
	t.Helper()
	probes := ebpf.Attach(dir, ebpf.Options{})
	t.Cleanup(func() { check(t, probes.Close()) })
	if missing := probes.Snapshot().Missing; len(missing) > 0 {
		vfstest.Lacking(t, missing)
	}
	return probes
}

// directFile returns a file whose blocks are written already, so that each later write is one request.
func directFile(t *testing.T, dir string, bytes int) *os.File {
	t.Helper()
	file, err := os.OpenFile(filepath.Join(dir, "direct"), os.O_CREATE|os.O_RDWR|unix.O_DIRECT, 0o600)
	check(t, err)
	t.Cleanup(func() { file.Close() })
	_, err = file.Write(aligned(bytes))
	check(t, err)
	check(t, unix.Syncfs(int(file.Fd())))
	return file
}

func TestSyncedWritesAreInTheHistograms(t *testing.T) {
	const (
		writes, reads = 200, 30
		size          = 48 << 10
		sizeBucket    = 16 // above 32 KiB, and up to 64
	)
	for _, layout := range []string{"whole disk", "partition"} {
		t.Run(layout, func(t *testing.T) {
			disk := newLoopDisk(t)
			device := disk.Path()
			if layout == "partition" {
				device = disk.Partition(2)
			}
			dir := mount(t, device)
			file, other := directFile(t, dir, size), directFile(t, mount(t, newLoopDisk(t).Path()), size)
			probes, buffer := attach(t, filepath.Join(dir, "not/made/yet")), aligned(size)
			for range writes {
				for _, f := range []*os.File{file, other} {
					_, err := f.WriteAt(buffer, 0)
					check(t, err)
				}
				// Syncing the device is one flush on every kernel, which syncing the file is not.
				disk.Flush()
			}
			for range reads {
				_, err := file.ReadAt(buffer, 0)
				check(t, err)
			}

			s := probes.Snapshot()
			if s.Device != filepath.Base(device) {
				t.Errorf("found %s, want %s", s.Device, device)
			}
			if got := s.Block.Write.Size.Counts[sizeBucket]; got != writes {
				t.Errorf("%d writes of the size, want %d: %+v", got, writes, s.Block.Write)
			}
			if got := s.Block.Read.Size.Counts[sizeBucket]; got != reads {
				t.Errorf("%d reads of the size, want %d: %+v", got, reads, s.Block.Read)
			}
			if got := total(s.Block.Flush.Device.Counts); got != writes {
				t.Errorf("%d flushes, want %d", got, writes)
			}
			// The kernel counts the same I/O by other means.
			if s.Statistics.Write.Bytes != s.Block.Write.Size.Bytes ||
				s.Statistics.Read.Bytes != s.Block.Read.Size.Bytes || s.Statistics.Flush.Requests != writes {
				t.Errorf("the kernel counts %+v, and the probe %+v", s.Statistics, s.Block)
			}
			for _, r := range []ebpf.Requests{s.Block.Read, s.Block.Write, s.Block.Flush} {
				n := total(r.Size.Counts)
				if total(r.Queue.Counts) != n || total(r.Device.Counts) != n || r.Errors != 0 {
					t.Errorf("want each request once in each histogram, and no error: %+v", r)
				}
				wantSumWithinBuckets(t, r.Queue)
				wantSumWithinBuckets(t, r.Device)
			}
		})
	}
}

// wantSumWithinBuckets checks that the kernel's buckets have the bounds that Latency states.
func wantSumWithinBuckets(t *testing.T, h ebpf.Latency) {
	t.Helper()
	var least, most int64
	for bucket, n := range h.Counts {
		most += int64(n) * int64(time.Microsecond<<bucket)
		if bucket > 0 {
			least += int64(n) * int64(time.Microsecond<<(bucket-1))
		}
	}
	if sum := int64(h.Sum); sum <= least || sum > most {
		t.Errorf("a sum of %d ns is outside %d to %d: %v", sum, least, most, h.Counts)
	}
}

func TestFailedWritesAreCounted(t *testing.T) {
	const writes, size = 3, 48 << 10
	disk := newLoopDisk(t)
	dir := mount(t, disk.Path())
	file := directFile(t, dir, size)
	probes := attach(t, dir)
	disk.BreakWrites()
	for range writes {
		if _, err := file.WriteAt(aligned(size), 0); err == nil {
			t.Fatal("the broken disk took a write")
		}
	}
	if block := probes.Snapshot().Block; block.Write.Errors != writes || block.Read.Errors != 0 {
		t.Errorf("%d failed writes and %d failed reads, want %d and 0", block.Write.Errors, block.Read.Errors, writes)
	}
}

func total(counts []uint64) (sum uint64) {
	for _, n := range counts {
		sum += n
	}
	return sum
}
