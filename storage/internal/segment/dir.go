package segment

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"skerry/internal/base/clock"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/loglimit"
	"skerry/storage/internal/fault"
	"skerry/storage/internal/filecache"
	"skerry/storage/internal/reserve"
	"skerry/storage/internal/tail"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// LogsDir has a directory for each log.
	LogsDir = "logs"
	// WriteDirect is how the writer opens a segment's file.
	WriteDirect = vfs.Write | vfs.Direct
	// ScanBytes is how much of a file is read at a time when all of it is wanted.
	ScanBytes = 256 << 10
)

// Dir is an open data directory: what every part needs to reach a segment's bytes. It does not change once the
// store is open.
type Dir struct {
	FS      vfs.FS
	Files   *filecache.Cache
	Reserve *reserve.Reserve
	Pool    *tail.Pool
	// Remote is the remote tier, or nil.
	Remote Remote
	Clock  *clock.Clock
	Logger *slog.Logger
	Block
	// Suspect is told of a segment that could not be read.
	Suspect func(*Segment, error)

	diskWarnings, bucketWarnings loglimit.Limiter
	downloads                    atomic.Uint64
}

// Init opens the directory's cache of descriptors and its reserve. The caller has set the other fields.
func (d *Dir) Init(openFiles int, reserveBytes int64) {
	const warningInterval = 10 * time.Second
	d.Files, d.Reserve = filecache.New(d.FS, openFiles), reserve.New(d.FS, reserveBytes)
	d.diskWarnings.Interval, d.bucketWarnings.Interval = warningInterval, warningInterval
}

// Block is the size of the disk's blocks, a power of two.
type Block int64

// BlockBytes returns the size.
func (b Block) BlockBytes() int64 { return int64(b) }

// Floor rounds a position down to the start of its block.
func (b Block) Floor(position int64) int64 { return position &^ (int64(b) - 1) }

// Ceil rounds a position up to a whole block.
func (b Block) Ceil(position int64) int64 { return b.Floor(position + int64(b) - 1) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum extends a CRC-32C over more data.
func Checksum(sum uint32, data []byte) uint32 { return crc32.Update(sum, castagnoli, data) }

// Refusal logs why a request cannot be served, and returns the error that its client may see.
func (d *Dir) Refusal(err error) error {
	switch {
	case err == nil:
		return nil
	case fault.IsRemote(err):
		if d.bucketWarnings.Allow() {
			d.Logger.Warn("refusing reads that need the bucket", "error", err)
		}
		return fault.ErrBucket
	case d.diskWarnings.Allow():
		d.Logger.Warn("refusing requests that need the disk", "error", err)
	}
	if vfs.DiskFull(err) {
		return fault.ErrDiskFull
	}
	return fault.ErrFiles
}

// CloseFiles closes the cached descriptors of files that may have been removed or replaced.
func (d *Dir) CloseFiles(names ...string) {
	d.Files.CloseIf(func(name string) bool { return slices.Contains(names, name) })
}

// readFile fills buf through the page cache.
func (d *Dir) readFile(name string, buf []byte, position int64) (int, error) {
	file, err := d.Files.Open(name, 0)
	if err != nil {
		return 0, err
	}
	defer file.Release()
	n, err := file.ReadAt(buf, position)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s ends early, at byte %d: %w", name, position+int64(n), err)
	}
	return n, err
}

// sideIndex is an index that keeps its older entries in a side file.
type sideIndex interface {
	Store(file vfs.File, entries int) error
}

// StoreIndex writes the first entries that an index has in memory to its side file.
func (d *Dir) StoreIndex(name string, x sideIndex, entries int) error {
	if entries == 0 {
		return nil
	}
	return d.Reserve.Guard(true, func() error {
		file, err := d.Files.Open(name, vfs.Write|vfs.Create)
		if err != nil {
			return err
		}
		defer file.Release()
		return x.Store(file, entries)
	})
}

// RetryForDescriptors repeats I/O that could not even start because the process had no descriptor left.
func (d *Dir) RetryForDescriptors(io func() error) error {
	const attempts, pause = 600, 100 * time.Millisecond
	err := io()
	for range attempts {
		if !vfs.OutOfDescriptors(err) {
			break
		}
		d.Files.CloseIf(func(string) bool { return true })
		time.Sleep(pause)
		err = io()
	}
	return err
}
