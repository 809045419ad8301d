package memdisk

import (
	"errors"
	"maps"
	"slices"

	"skerry/internal/base/disk/vfs"
)

// ErrPowerCut is wrapped by the error of every call once power has failed.
var ErrPowerCut = errors.New("power cut")

// Steps returns the number of mutating calls that this disk has run.
func (d *Disk) Steps() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.steps
}

// CutPowerAt has power fail during the step'th mutating call from now, 1 being
// the next. That call fails, and may have taken effect in whole or in part.
// Step 0 is CutPower.
func (d *Disk) CutPowerAt(step int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cutAtStep = d.steps + step
	if step <= 0 {
		d.cut()
	}
}

// CutPower has power fail now.
func (d *Disk) CutPower() { d.CutPowerAt(0) }

func (d *Disk) cut() {
	if errors.Is(d.stopped, ErrPowerCut) {
		return
	}
	if d.stopped == nil {
		d.random.Shuffle(len(d.inFlight), func(i, j int) {
			d.inFlight[i], d.inFlight[j] = d.inFlight[j], d.inFlight[i]
		})
		for _, op := range d.inFlight {
			if op.Kind != vfs.OpRead {
				op.File.(*file).writeInPart(op.Offset, op.Buffers)
			}
		}
	}
	d.stopped = ErrPowerCut
	close(d.powerOff)
}

// Restart returns the disk that a new process finds after kill -9: what was
// unsynced is still there, and still unsynced. The old disk stops as at a cut.
func (d *Disk) Restart() *Disk {
	next := d.fork()
	next.countUsed()
	return next
}

// Reboot cuts power if it is still on, and returns a new disk with what
// survived. Each call draws another outcome of the same cut.
func (d *Disk) Reboot() *Disk {
	next := d.fork()
	damage := newDamage(next.random)
	for _, r := range damage.keptRelinks(next.relinks) {
		r.applyTo(syncedEntries)
	}
	next.relinks = nil
	next.root.reboot(damage)
	next.countUsed()
	return next
}

func (n *node) reboot(damage damage) {
	if !n.isDirectory() {
		n.settle(damage.keptContent(n))
		clear(n.resident)
		return
	}
	n.entries = maps.Clone(n.syncedEntries)
	for _, name := range n.names() {
		n.entries[name].reboot(damage)
	}
}

// dropUnsyncedWrites is what a failed sync does to a file.
func (d *Disk) dropUnsyncedWrites(name string) {
	if n, err := d.findFile(name, false); err == nil {
		kept := newDamage(d.random).keptContent(n)
		kept.truncate(n.current.size)
		n.settle(kept)
	}
}

func (d *Disk) countUsed() {
	d.root.walk(".", func(_ string, n *node) { d.used += blocksIn(n.current.size) * blockSize })
}

// fork stops the disk and returns a running copy with no open files.
func (d *Disk) fork() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cut()
	next, copies := New(d.random.Uint64()), nodeCopies{nil: nil}
	next.capacity, next.root = d.capacity, copies.of(d.root)
	for _, r := range d.relinks {
		r.node = copies.of(r.node)
		r.from.directory, r.to.directory = copies.of(r.from.directory), copies.of(r.to.directory)
		next.relinks = append(next.relinks, r)
	}
	return next
}

// nodeCopies maps each node of a disk to its copy in a fork.
type nodeCopies map[*node]*node

func (c nodeCopies) of(n *node) *node {
	if copied, ok := c[n]; ok {
		return copied
	}
	copied := &node{
		references: 1,
		current:    n.current.clone(),
		synced:     n.synced.clone(),
		unsynced:   slices.Clone(n.unsynced),
		resident:   maps.Clone(n.resident),
	}
	c[n] = copied
	copied.entries, copied.syncedEntries = c.ofEntries(n.entries), c.ofEntries(n.syncedEntries)
	return copied
}

func (c nodeCopies) ofEntries(entries map[string]*node) map[string]*node {
	twins := maps.Clone(entries)
	for name, n := range entries {
		twins[name] = c.of(n)
	}
	return twins
}
