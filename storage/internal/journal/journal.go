// Package journal is the ring of preallocated files that makes commits durable.
//
// The files form one address space that wraps around. The journal frames records
// and says where they go; its owner locks, submits the writes and frees space.
package journal

import (
	"errors"
	"fmt"
	"hash/crc32"

	"skerry/internal/base/disk/vfs"
)

const (
	dir       = "journal"
	fileCount = 8
)

// Layout is fixed when a journal is created.
type Layout struct {
	Bytes int64 // It is the size of all files together.
	Block int
	Salt  uint32
}

func (l Layout) fileBytes() int64 { return l.Bytes / fileCount }

func (l Layout) fileAt(offset int64) int64 { return offset / l.fileBytes() % fileCount }

// State is what a checkpoint keeps of the journal: the place after one record.
type State struct {
	Boot     uint64 // Every record that follows carries this number.
	Seq      uint64
	Checksum uint32
	Offset   int64 // It counts all bytes ever written, and does not wrap.
	Zeroed   int64 // The first lap has been filled with zeros up to here.
}

// Journal is the open ring. It is not safe for concurrent use.
type Journal struct {
	fs     vfs.FS
	layout Layout
	files  []vfs.File // In a read-only journal, a missing file is nil.
	wiped  [fileCount]bool

	head       State
	freed      int64 // Offsets below this may be overwritten.
	zeroing    int64 // It is the start of the zeros being written, or 0.
	lastLength uint32
}

// Names lists the journal's files.
func Names() []string {
	names := make([]string, fileCount)
	for i := range names {
		names[i] = fmt.Sprintf("%s/%d", dir, i)
	}
	return names
}

// Create allocates the files, so that no commit can find the disk full.
func Create(fs vfs.FS, layout Layout) error {
	if layout.Bytes%int64(fileCount*layout.Block) != 0 {
		return fmt.Errorf("a journal of %d bytes does not divide into %d files of whole blocks",
			layout.Bytes, fileCount)
	}
	j, err := Open(fs, layout, State{}, vfs.Write)
	if err != nil {
		return err
	}
	// An earlier attempt may have left labels that are not durable.
	return errors.Join(j.Label(), fs.Sync(append(Names(), dir)...), j.Close())
}

// Open opens the journal at the place that a checkpoint recorded.
func Open(fs vfs.FS, layout Layout, at State, mode vfs.Mode) (*Journal, error) {
	j := &Journal{fs: fs, layout: layout, head: at, freed: at.Offset}
	for _, name := range Names() {
		file, err := j.openFile(name, mode)
		if err != nil {
			return nil, errors.Join(err, j.Close())
		}
		j.files = append(j.files, file)
	}
	if err := j.readLabels(); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

// Close closes the files.
func (j *Journal) Close() error {
	var err error
	for _, file := range j.files {
		if file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	return err
}

// Head is the place after the last sealed record.
func (j *Journal) Head() State { return j.head }

// NextBoot starts a generation, which disowns any record that recovery dropped.
// A checkpoint must publish it before the first record is sealed.
func (j *Journal) NextBoot() { j.head.Boot++ }

// Free lets the space before a published checkpoint be reused.
func (j *Journal) Free(checkpointed State) { j.freed = checkpointed.Offset }

// RecordSize is the space that a record with such a payload takes.
func (j *Journal) RecordSize(payload int) int {
	block := j.layout.Block
	return (HeaderSize + payload + block - 1) / block * block
}

// Fits reports whether the next record may have a payload this long.
func (j *Journal) Fits(payload int) bool {
	return j.head.Offset+int64(j.RecordSize(payload)) <= j.freed+j.layout.Bytes
}

// Seal frames the next record, which is HeaderSize spare bytes and the payload,
// in an aligned buffer with capacity for the padding. It calls write for each of
// the one or two parts that have to be written.
func (j *Journal) Seal(record []byte, durable uint64, write func(vfs.File, int64, []byte)) {
	payload := record[HeaderSize:]
	h := header{
		length:          uint32(len(payload)),
		payloadChecksum: crc32.Checksum(payload, castagnoli),
		previous:        j.head.Checksum,
		boot:            j.head.Boot,
		seq:             j.head.Seq + 1,
		durable:         durable,
	}
	h.put(record, j.layout.Salt)
	padded := record[:j.RecordSize(len(payload))]
	clear(padded[len(record):])
	j.split(j.head.Offset, padded, write)
	j.advance(h)
}

func (j *Journal) advance(h header) {
	j.head.Seq, j.head.Checksum, j.lastLength = h.seq, h.checksum, h.length
	j.head.Offset += int64(j.RecordSize(int(h.length)))
}

// split cuts a transfer at the ends of files.
func (j *Journal) split(offset int64, buf []byte, transfer func(vfs.File, int64, []byte)) {
	fileBytes := j.layout.fileBytes()
	for len(buf) > 0 {
		within := offset % fileBytes
		n := min(int64(len(buf)), fileBytes-within)
		transfer(j.files[j.layout.fileAt(offset)], within, buf[:n])
		offset, buf = offset+n, buf[n:]
	}
}

func (j *Journal) ops(kind vfs.Kind, offset int64, buf []byte) (ops []*vfs.Op) {
	j.split(offset, buf, func(file vfs.File, offset int64, part []byte) {
		ops = append(ops, &vfs.Op{Kind: kind, File: file, Offset: offset, Buffers: [][]byte{part}})
	})
	return ops
}
