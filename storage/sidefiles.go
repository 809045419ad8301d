package storage

import (
	"io"
	"strings"

	"skerry/internal/base/disk/vfs"
	"skerry/protocol"
	"skerry/storage/internal/index"
)

// A segment has up to two side files. Each holds the older entries of an index, and can be rebuilt.
const (
	indexSuffix  = ".index"
	abortsSuffix = ".aborts"
)

func (seg *segment) indexName() string { return strings.TrimSuffix(seg.name, dataSuffix) + indexSuffix }
func (seg *segment) abortsName() string {
	return strings.TrimSuffix(seg.name, dataSuffix) + abortsSuffix
}

// sideIndex is an index with a side file.
type sideIndex interface {
	Store(file vfs.File, entries int) error
}

// storeSide writes the first entries that x has in memory to its side file. It does I/O.
func (s *Store) storeSide(name string, x sideIndex, entries int) error {
	if entries == 0 {
		return nil
	}
	return s.reserve.Guard(true, func() error {
		file, err := s.files.Open(name, vfs.Write|vfs.Create)
		if err != nil {
			return err
		}
		defer file.Release()
		return x.Store(file, entries)
	})
}

// indexFile and abortsFile read a segment's side files.
type (
	indexFile  segment
	abortsFile segment
)

func (f *indexFile) ReadAt(buf []byte, position int64) (int, error) {
	return f.log.store.readSide((*segment)(f).indexName(), buf, position)
}

func (f *abortsFile) ReadAt(buf []byte, position int64) (int, error) {
	return f.log.store.readSide((*segment)(f).abortsName(), buf, position)
}

// readSide takes a missing or unreadable file for a short one. It does I/O.
func (s *Store) readSide(name string, buf []byte, position int64) (int, error) {
	n, err := s.readFile(name, buf, position)
	if vfs.Lost(err) {
		err = io.EOF
	}
	return n, err
}

// rebuildIndex writes the side file of a snapshot of the index again, from the segment. It does I/O.
func (seg *segment) rebuildIndex(x index.Index) error {
	s := seg.log.store
	// An open descriptor may be of a file that has been removed or replaced.
	s.files.CloseIf(func(name string) bool { return name == seg.indexName() })
	rebuilt := index.New(seg.base)
	err := seg.eachBatch(0, x.StoredBytes(), func(b protocol.Batch) error {
		// A batch's checksum leaves out its offset, and the checksum that covered it is lost.
		if b.BaseOffset() < rebuilt.End().Offset || b.LastOffset() >= x.End().Offset {
			return seg.damaged(rebuilt.End().Position)
		}
		rebuilt.Add(b, x.End().AppendTime)
		return nil
	}, func(buf []byte, position int64) error {
		_, err := seg.ReadAt(buf, position)
		return err
	})
	if err != nil {
		return err
	}
	var known index.Reader
	if known.Reset(x, seg.base, (*indexFile)(seg)); !known.AgreesWith(&rebuilt) { // the batches are sound, but may be another segment's
		return seg.damaged(0)
	}
	return s.storeSide(seg.indexName(), &rebuilt, rebuilt.Due(true))
}
