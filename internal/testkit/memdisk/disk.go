// Package memdisk is a seeded in-memory disk that loses power, for tests.
//
// It promises what vfs.FS promises and nothing more. After a power cut:
//
//   - What was synced is there, unless a later write touched its block.
//   - Each unsynced or unfinished write is whole, missing, or torn at 512-byte
//     sectors, whatever became of the others.
//   - A 4 KiB block that such a write touched may be garbage, old bytes included.
//     Truncating in the middle of a block touches it too.
//   - Each unsynced change of size may be forgotten.
//   - Each unsynced create, mkdir, rename or remove may be forgotten, as a whole.
//     Only changes to one name keep their order.
//
// The seed fixes the disk's choices, but not the order in which goroutines call it.
package memdisk

import (
	"io/fs"
	"math/rand/v2"
	"sync"
	"syscall"

	"skerry/internal/base/disk/vfs"
)

const (
	sectorSize      = 512
	blockSize       = 4096
	defaultCapacity = 64 << 30
)

// Disk is a vfs.FS in memory. It runs a goroutine only while it has submitted
// operations, so it need not be closed.
type Disk struct {
	mu     sync.Mutex
	random *rand.Rand

	root      *node
	relinks   []relink // unsynced changes to directories, oldest first
	capacity  int64
	used      int64
	openFiles int
	stats     vfs.Stats

	intercept func(Call) Fault
	steps     int
	cutAtStep int
	powerOff  chan struct{} // closed by the cut
	stopped   error         // why every call fails, after a cut or Close

	queued     []*vfs.Op
	inFlight   []*vfs.Op // queued, or taken from the queue and yet to run
	unfinished int       // operations whose Done has not returned
	serving    bool
	idle       sync.Cond
}

var _ vfs.FS = (*Disk)(nil)

// New returns an empty disk of 64 GiB.
func New(seed uint64) *Disk {
	d := &Disk{
		random:   rand.New(rand.NewPCG(seed, 0)),
		root:     newDirectory(),
		capacity: defaultCapacity,
		powerOff: make(chan struct{}),
	}
	d.idle.L = &d.mu
	return d
}

// BlockSize implements vfs.FS.
func (d *Disk) BlockSize() int { return blockSize }

// SetCapacity sets the size of the volume, which may be less than is in use.
// A file takes its size in whole blocks until it is both removed and closed.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// Space implements vfs.FS.
func (d *Disk) Space() (total, free int64, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.capacity, max(d.capacity-d.used, 0), d.stopped
}

// Stats implements vfs.FS.
func (d *Disk) Stats() vfs.Stats {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stats
}

// OpenFiles returns the number of files that were opened and not closed.
func (d *Disk) OpenFiles() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.openFiles
}

// Close implements vfs.FS. It syncs nothing. Restart and Reboot still work.
func (d *Disk) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.unfinished > 0 {
		d.idle.Wait()
	}
	if d.stopped == nil {
		d.stopped = fs.ErrClosed
	}
	return nil
}

// charge accounts for a file that is about to take the given size.
func (d *Disk) charge(n *node, size int64) error {
	more := (blocksIn(size) - blocksIn(n.current.size)) * blockSize
	if more > 0 && d.used+more > d.capacity {
		return syscall.ENOSPC
	}
	d.used += more
	return nil
}

// release drops one of a node's references: its name or an open file.
func (d *Disk) release(n *node) {
	if n.references--; n.references == 0 {
		d.used -= blocksIn(n.current.size) * blockSize
	}
}
