package boxcheck

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"skerry/internal/base/disk/osdisk"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/internal/datadir"
	"skerry/internal/health"
	"skerry/internal/health/doctor"
)

const (
	// Sync latency is measured with maxWrites, or as many as fit in measureTime.
	maxWrites, measureTime = 200, 2 * time.Second
	// slowSync is slower than a spinning disk.
	slowSync = 50 * time.Millisecond
)

func nearestExisting(path string) string {
	for {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
			return path
		}
		path = filepath.Dir(path)
	}
}

func (r *Results) checkVolume(ctx context.Context, dir string) {
	if err := r.tryVolume(ctx, dir); err != nil {
		r.fail("writing", err.Error(), health.Finding{
			Rule: "cannot-write", Severity: health.Critical, What: "This user cannot write in " + dir,
			Advice: "Run the doctor as the broker's user or as root. " +
				"If you did, correct the directory's owner, free some space, or mount the volume for writing.",
		})
	}
}

func (r *Results) tryVolume(ctx context.Context, dir string) error {
	var volume unix.Statfs_t
	if err := unix.Statfs(dir, &volume); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	r.judgeVolume(dir, &volume, datadir.Volatile(dir))
	scratch, err := os.MkdirTemp(dir, ".skerry-doctor-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	disk, err := osdisk.Open(scratch, "auto", nil)
	if err != nil {
		return err
	}
	defer disk.Close()
	if cause, fix := disk.CheckDirect(); cause == "" {
		r.pass("direct I/O", "works, in blocks of "+health.Bytes(int64(disk.BlockSize())))
	} else {
		r.fail("direct I/O", cause, health.Finding{
			Rule: "no-direct-io", Severity: health.Notice,
			What: "The volume has no direct I/O, so writes will go through the page cache, which is as safe " +
				"but slower",
			Advice: sentence(fix),
		})
	}
	times, err := timeDurableWrites(ctx, disk)
	if err == nil {
		r.judgeSync(times)
	}
	return err
}

func (r *Results) judgeVolume(dir string, volume *unix.Statfs_t, volatile string) {
	unit := uint64(volume.Frsize)
	space := &health.Space{TotalBytes: int64(volume.Blocks * unit), FreeBytes: int64(volume.Bavail * unit)}
	free := fmt.Sprintf("%s of %s is free at %s", health.Bytes(space.FreeBytes), health.Bytes(space.TotalBytes), dir)
	if volatile != "" {
		r.fail("volume", dir+" is on "+volatile, doctor.VolatileFinding(dir, volatile))
	} else if finding := doctor.SpaceFinding(dir, space); finding != nil {
		r.fail("volume", free, *finding)
	} else {
		r.pass("volume", free)
	}
}

// timeDurableWrites writes as the journal does: a block at a time, into a file that has been written before.
func timeDurableWrites(ctx context.Context, disk *osdisk.Disk) (times []time.Duration, err error) {
	block := disk.BlockSize()
	data, err := memory.Map(maxWrites * block)
	if err != nil {
		return nil, err
	}
	defer data.Unmap()
	rand.Read(data)
	file, err := disk.Open("sync", vfs.Write|vfs.Create|vfs.Direct)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	write := func(from, to int) error {
		return vfs.Do(disk,
			&vfs.Op{Kind: vfs.OpWriteDurable, File: file, Offset: int64(from), Buffers: [][]byte{data[from:to]}})
	}
	err = write(0, len(data))
	for began := time.Now(); err == nil && len(times) < maxWrites && time.Since(began) < measureTime; {
		start := time.Now()
		err = errors.Join(write(len(times)*block, (len(times)+1)*block), ctx.Err())
		times = append(times, time.Since(start))
	}
	return times, err
}

func (r *Results) judgeSync(times []time.Duration) {
	slices.Sort(times)
	median := times[len(times)/2]
	result := fmt.Sprintf("the median of %s is %s, and the slowest %s",
		health.Count(len(times), "durable write"), health.Duration(median), health.Duration(times[len(times)-1]))
	if median < slowSync {
		r.pass("sync latency", result)
		return
	}
	r.fail("sync latency", result, health.Finding{
		Rule: "slow-disk", Severity: health.Warning,
		What: "The disk is slow to make a write durable, and every acknowledgement will wait for that",
		Advice: "See whether another program is using it (pidstat -d 1), and check its health (smartctl -a). " +
			"Otherwise use a faster disk.",
	})
}
