package segment

import (
	"errors"
	"fmt"
	"io"
	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/protocol"
	"skerry/storage/internal/fault"
)

// The methods in this file do I/O on a retained segment, so they are called without the log's lock.

// ReadAt reads the segment's bytes, from its tail where it can. It verifies nothing.
func (seg *Segment) ReadAt(buf []byte, position int64) (int, error) {
	inFile := seg.Tail.CopyResident(buf, position)
	if inFile == 0 {
		return len(buf), nil
	}
	if n, err := seg.Log.Dir.readFile(seg.Name, buf[:inFile], position); err != nil {
		return n, seg.Failed(err)
	}
	return len(buf), nil
}

// ReadUncached fills buf from the start of one block of the file, past the page cache.
func (seg *Segment) ReadUncached(buf []byte, position int64) error {
	d := seg.Log.Dir
	file, err := d.Files.Open(seg.Name, WriteDirect)
	if err != nil {
		return err
	}
	defer file.Release()
	block, err := memory.Map(int(d.Block))
	if err != nil {
		return err
	}
	defer block.Unmap()
	if n, err := file.ReadAt(block, position); n < len(buf) {
		return fmt.Errorf("%s at byte %d: %w", seg.Name, position+int64(n), err)
	}
	copy(buf, block)
	return nil
}

// Failed is given the outcome of a read, and returns it with a lost file marked as damage. Damage makes the
// segment a suspect. So does any other failure of the disk, so that doctor reports it until a read succeeds.
func (seg *Segment) Failed(err error) error {
	if err == nil {
		return nil
	}
	if !seg.Remote && !fault.IsDamage(err) && vfs.Lost(err) {
		err = fault.Damage(err)
	}
	if fault.IsDamage(err) || !seg.Remote {
		seg.Log.Dir.Suspect(seg, err)
	}
	return err
}

// Damaged makes the segment a suspect, and returns the error for damage at a position.
func (seg *Segment) Damaged(position int64) error {
	err := seg.Failed(fault.Damage(fmt.Errorf("%s is damaged at or after byte %d", seg.Name, position)))
	if seg.Remote {
		return fault.Remote(err)
	}
	return err
}

// IndexFile reads the side file of the index.
func (seg *Segment) IndexFile() io.ReaderAt { return (*indexFile)(seg) }

// AbortsFile reads the side file of the index of aborts.
func (seg *Segment) AbortsFile() io.ReaderAt { return (*abortsFile)(seg) }

type (
	indexFile  Segment
	abortsFile Segment
)

func (f *indexFile) ReadAt(buf []byte, position int64) (int, error) {
	return f.Log.Dir.readSideFile((*Segment)(f).IndexName(), buf, position)
}

func (f *abortsFile) ReadAt(buf []byte, position int64) (int, error) {
	return f.Log.Dir.readSideFile((*Segment)(f).AbortsName(), buf, position)
}

// readSideFile takes a missing or unreadable file for a short one, since either is rebuilt.
func (d *Dir) readSideFile(name string, buf []byte, position int64) (int, error) {
	n, err := d.readFile(name, buf, position)
	if vfs.Lost(err) {
		err = io.EOF
	}
	return n, err
}

// WriteCopy writes the bytes from..to of a source to the second copy. It starts earlier if the copy ends earlier,
// and returns where it began.
func (seg *Segment) WriteCopy(source io.ReaderAt, from, to int64) (began int64, err error) {
	file, err := seg.Log.Dir.FS.Open(seg.CopyName(), vfs.Write|vfs.Create)
	if err != nil {
		return 0, err
	}
	size, err := file.Size()
	if from = min(from, size); err == nil && from < to {
		_, err = io.Copy(io.NewOffsetWriter(file, from), io.NewSectionReader(source, from, to-from))
	}
	return from, errors.Join(err, file.Close())
}

// StartsWithBatch reports whether b begins with all the bytes that its first header announces.
func StartsWithBatch(b protocol.Batch) bool {
	return len(b) >= protocol.BatchHeaderSize && b.Size() >= protocol.BatchHeaderSize && b.Size() <= len(b)
}
