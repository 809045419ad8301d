package segment

import (
	"errors"
	"skerry/internal/base/disk/vfs"
	"skerry/protocol"
)

const draftBufferBytes = 256 << 10

// Draft is a sealed segment while its files are being written. Nobody else knows of it until the writer swaps it
// in. After a crash, the next attempt takes over the same names. Its methods do I/O, and need no lock.
type Draft struct {
	*Segment
	// Grow, if set, is asked before the file gets larger.
	Grow func(size int64) error

	file       vfs.File
	buffer     []byte
	useReserve bool
}

// NewDraft starts the files of a segment, in place of any that an earlier attempt has left.
func (l *Log) NewDraft(base, generation int64, useReserve bool) (*Draft, error) {
	dir, d := l.Dir, &Draft{Segment: l.NewSegment(base, generation), useReserve: useReserve}
	d.Sealed = true
	if err := d.Discard(); err != nil {
		return nil, err
	}
	// On XFS, even an empty file takes free space.
	return d, dir.Reserve.Guard(useReserve, func() (err error) {
		if err = dir.FS.Mkdir(l.ID.Dir()); err == nil { // A restored log may have had no file yet.
			d.file, err = dir.FS.Open(d.Name, vfs.Write|vfs.Create)
		}
		return err
	})
}

// Add appends a batch.
func (d *Draft) Add(b protocol.Batch, appendTime int64) error {
	d.extend(d.indexWith(b, appendTime), b, appendTime)
	if d.buffer = append(d.buffer, b...); len(d.buffer) < draftBufferBytes {
		return nil
	}
	return d.flush()
}

func (d *Draft) flush() error {
	if len(d.buffer) == 0 {
		return nil
	}
	if d.Grow != nil {
		if err := d.Grow(d.Size()); err != nil {
			return err
		}
	}
	if err := d.Log.Dir.Reserve.Guard(d.useReserve, func() error { return d.file.Allocate(d.Size()) }); err != nil {
		return err
	}
	_, err := d.file.WriteAt(d.buffer, d.Size()-int64(len(d.buffer)))
	d.buffer = d.buffer[:0]
	return err
}

// Finish makes the files durable. If it fails, the caller discards them, so no failed sync is trusted.
func (d *Draft) Finish() error {
	dir := d.Log.Dir
	if err := d.flush(); err != nil {
		return err
	}
	names := []string{d.Name, d.Log.ID.Dir(), LogsDir}
	if entries := d.Aborts.Due(true); entries > 0 {
		if err := dir.StoreIndex(d.AbortsName(), &d.Aborts, entries); err != nil {
			return err
		}
		names = append(names, d.AbortsName())
	}
	if entries := d.Index.Due(true); entries > 0 {
		if err := dir.StoreIndex(d.IndexName(), &d.Index, entries); err != nil {
			return err
		}
		names = append(names, d.IndexName())
	}
	if err := dir.FS.Sync(names...); err != nil {
		return err
	}
	d.file.Evict(0, d.Size())
	return d.close()
}

// Discard removes the files.
func (d *Draft) Discard() error {
	dir := d.Log.Dir
	dir.CloseFiles(d.IndexName(), d.AbortsName())
	return errors.Join(d.close(), vfs.RemoveIfPresent(dir.FS, d.Name),
		vfs.RemoveIfPresent(dir.FS, d.IndexName()), vfs.RemoveIfPresent(dir.FS, d.AbortsName()))
}

func (d *Draft) close() error {
	file := d.file
	if file == nil {
		return nil
	}
	d.file = nil
	return file.Close()
}
