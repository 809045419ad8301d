package space

import (
	"maps"
	"slices"
)

// sideBytes is for a new segment's index and directory entry.
const sideBytes = 64 << 10

// Workspace is the disk space that is kept from producers, so that compaction can free a full disk: room for the
// next generation of the largest segment, and half as much again for sorted keys. The zero value keeps nothing.
type Workspace struct {
	// Rewriting is the bytes of unfinished segments that will replace local ones, and Downloading of those that will
	// not.
	Rewriting, Downloading int64
	// Wanted is how much more than usual the disk should give up of its local copies.
	Wanted int64

	largest  int64
	keys     map[string]int64 // the size of each file of sorted keys
	keyBytes int64
}

// Cover makes the workspace large enough for a segment.
func (w *Workspace) Cover(segmentBytes int64) { w.largest = max(w.largest, segmentBytes) }

// Fit sizes the workspace anew, for the largest segment that there is.
func (w *Workspace) Fit(segmentBytes int64) { w.largest = segmentBytes }

// Active reports whether there is anything to compact.
func (w *Workspace) Active() bool { return w.largest > 0 }

// ForSegments is what is left of the room for new segments.
func (w *Workspace) ForSegments() int64 {
	if !w.Active() {
		return 0
	}
	return max(w.largest+sideBytes-w.Rewriting, 0)
}

// ForKeys is what is left of the room for sorted keys.
func (w *Workspace) ForKeys() int64 { return max(w.largest/2-w.keyBytes, 0) }

// Unused is the free space that producers must leave alone.
func (w *Workspace) Unused() int64 { return w.ForSegments() + w.ForKeys() }

// Borrowed is the space that compaction uses outside the workspace.
func (w *Workspace) Borrowed() int64 { return w.Downloading + w.BorrowedForKeys() }

// BorrowedForKeys is the part of Borrowed that can be given back at any time.
func (w *Workspace) BorrowedForKeys() int64 { return max(w.keyBytes-w.largest/2, 0) }

// KeyBytes returns the size of a file of sorted keys, and whether there is one.
func (w *Workspace) KeyBytes(name string) (int64, bool) {
	size, ok := w.keys[name]
	return size, ok
}

// SetKeyBytes notes the size of a file of sorted keys.
func (w *Workspace) SetKeyBytes(name string, size int64) {
	if w.keys == nil {
		w.keys = map[string]int64{}
	}
	w.keyBytes += size - w.keys[name]
	w.keys[name] = size
}

// ForgetKeys notes that a file of sorted keys has gone.
func (w *Workspace) ForgetKeys(name string) {
	w.keyBytes -= w.keys[name]
	delete(w.keys, name)
}

// KeyFiles lists the files of sorted keys.
func (w *Workspace) KeyFiles() []string { return slices.Sorted(maps.Keys(w.keys)) }
