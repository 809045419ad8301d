package storage

import (
	"errors"

	"skerry/internal/base/disk/vfs"
	"skerry/protocol"
)

const rewriteBufferBytes = 256 << 10

// rewrite writes the next generation of a segment. Nobody else knows of it until
// it is swapped in. After a crash, the next round takes over the same name.
type rewrite struct {
	*segment
	store      *Store
	file       vfs.File
	buffer     []byte
	privileged bool
	// grow, if set, is asked before the file gets larger.
	grow func(size int64) error
}

func newRewrite(old *segment, privileged bool) (*rewrite, error) {
	return startRewrite(old.log.newSegment(old.base, old.generation+1), privileged)
}

func startRewrite(seg *segment, privileged bool) (*rewrite, error) {
	s := seg.log.store
	w := &rewrite{segment: seg, store: s, privileged: privileged}
	w.sealed = true
	if err := w.discard(); err != nil {
		return nil, err
	}
	// On XFS, even an empty file takes free space.
	return w, s.reserve.Guard(privileged, func() (err error) {
		if err = s.fs.Mkdir(w.log.id.dir()); err == nil { // a restored log may have had no file yet
			w.file, err = s.fs.Open(w.name, vfs.Write|vfs.Create)
		}
		return err
	})
}

func (w *rewrite) add(b protocol.Batch, appendTime int64) error {
	w.describe(b, appendTime)
	if w.buffer = append(w.buffer, b...); len(w.buffer) < rewriteBufferBytes {
		return nil
	}
	return w.flush()
}

func (w *rewrite) flush() error {
	if len(w.buffer) == 0 {
		return nil
	}
	if w.grow != nil {
		if err := w.grow(w.size()); err != nil {
			return err
		}
	}
	if err := w.store.reserve.Guard(w.privileged, func() error { return w.file.Allocate(w.size()) }); err != nil {
		return err
	}
	_, err := w.file.WriteAt(w.buffer, w.size()-int64(len(w.buffer)))
	w.buffer = w.buffer[:0]
	return err
}

// finish makes the files durable. If it fails they are discarded, so no failed sync is trusted.
func (w *rewrite) finish() error {
	if err := w.flush(); err != nil {
		return err
	}
	names := []string{w.name, w.log.id.dir(), logsDir}
	if entries := w.index.Due(true); entries > 0 {
		if err := w.store.storeSide(w.indexName(), &w.index, entries); err != nil {
			return err
		}
		names = append(names, w.indexName())
	}
	if err := w.store.fs.Sync(names...); err != nil {
		return err
	}
	w.file.Evict(0, w.size())
	return w.close()
}

func (w *rewrite) discard() error {
	s := w.store
	s.files.CloseIf(func(name string) bool { return name == w.indexName() || name == w.abortsName() })
	return errors.Join(w.close(), vfs.RemoveIfPresent(s.fs, w.name), vfs.RemoveIfPresent(s.fs, w.indexName()), vfs.RemoveIfPresent(s.fs, w.abortsName()))
}

func (w *rewrite) close() error {
	file := w.file
	if w.file = nil; file == nil {
		return nil
	}
	return file.Close()
}
