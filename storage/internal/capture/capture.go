// Package capture is the store as of one commit, and the way from that to a checkpoint on the disk.
//
// The writer fills a [Capture] while it holds its lock, which is quick, because only what has changed is copied.
// [Capture.Publish] then does the slow part without the lock, while later commits go on. Recovery reads the result
// back with [DecodeStore] and [LoadLog]. Package checkpoint has the files, and does not know what their records mean.
package capture

import (
	"errors"
	"io/fs"
	"maps"
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/checkpoint"
	"skerry/storage/internal/index"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/transactions"
	"slices"
)

// Capture is what one checkpoint has to store. Its segments are retained, and so are those of its copies.
type Capture struct {
	Store    Store
	Records  []checkpoint.Record
	Segments []Segment
	Copies   []Copy
}

// Segment is a segment that has changed since the last checkpoint, as it was at the capture.
type Segment struct {
	Segment *segment.Segment
	Index   index.Index
	Aborts  transactions.Aborts
	// Linked means that the file's name is already durable in its directory.
	Sealed, Linked bool
}

// AddSegment retains a segment, unless it has been removed.
func (c *Capture) AddSegment(seg *segment.Segment) {
	if seg.TryRetain() {
		seg.Writes.Claimed = seg.Size()
		c.Segments = append(c.Segments, Segment{seg, seg.Index, seg.Aborts, seg.Sealed, seg.Writes.Linked})
	}
}

// Publish completes and syncs the files, and only then writes the checkpoint that relies on them.
func (c *Capture) Publish(dir *segment.Dir, series *checkpoint.Series) error {
	dirs := map[string]bool{}
	names := extendCopies(c.Copies, dirs)
	for _, cs := range c.Segments {
		if err := dir.RetryForDescriptors(cs.completeFiles); err != nil {
			return err
		}
		seg := cs.Segment
		names = append(names, seg.Name)
		indexed, aborted := cs.Index.Due(cs.Sealed) > 0, cs.Aborts.Due(cs.Sealed) > 0
		if indexed {
			names = append(names, seg.IndexName())
		}
		if aborted {
			names = append(names, seg.AbortsName())
		}
		if !cs.Linked || indexed && cs.Index.StoredBytes() == 0 || aborted && cs.Aborts.StoredEnd() == 0 {
			dirs[seg.Log.ID.Dir()], dirs[segment.LogsDir] = true, true
		}
	}
	names = append(names, slices.Sorted(maps.Keys(dirs))...)
	if err := dir.RetryForDescriptors(func() error { return dir.FS.Sync(names...) }); err != nil {
		return err
	}
	return dir.RetryForDescriptors(func() error {
		return dir.Reserve.Guard(true, func() error {
			return series.Publish(checkpoint.Checkpoint{Store: c.Store.Encode(), Records: c.Records})
		})
	})
}

// completeFiles cuts a sealed segment to size, and stores the index entries that are due.
func (cs Segment) completeFiles() error {
	seg, dir := cs.Segment, cs.Segment.Log.Dir
	if cs.Sealed {
		file, err := dir.Files.Open(seg.Name, segment.WriteDirect)
		if errors.Is(err, fs.ErrNotExist) {
			// A lost file must not stop the store. Its zeros will fail their checksums.
			if err = dir.FS.Mkdir(seg.Log.ID.Dir()); err == nil {
				file, err = dir.Files.Open(seg.Name, segment.WriteDirect|vfs.Create)
			}
		}
		if err != nil {
			return err
		}
		defer file.Release()
		if !seg.Writes.KeepFile {
			// On a copy-on-write filesystem, even this may need room.
			truncate := func() error { return file.Truncate(cs.Index.End().Position) }
			if err := dir.Reserve.Guard(true, truncate); err != nil {
				return err
			}
		}
	}
	if err := dir.StoreIndex(seg.IndexName(), &cs.Index, cs.Index.Due(cs.Sealed)); err != nil {
		return err
	}
	return dir.StoreIndex(seg.AbortsName(), &cs.Aborts, cs.Aborts.Due(cs.Sealed))
}
