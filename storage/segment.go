package storage

import (
	"errors"
	"fmt"
	"io"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/protocol"
	"skerry/storage/internal/index"
	"skerry/storage/internal/tail"
	"skerry/storage/internal/transactions"
)

const (
	dataSuffix  = ".log"
	writeDirect = vfs.Write | vfs.Direct
)

// segment is a file of batches, back to back as they go on the wire.
type segment struct {
	log  *Log
	base int64
	// generation rises with each compaction, so that a name never gets other contents.
	generation int64
	name       string

	index          index.Index
	aborts         transactions.Aborts
	firstTimestamp int64
	firstAppend    int64
	deleteHorizon  int64 // when its first tombstone or marker may go, or 0

	// origin is above 0 for a piece: see pieces.go.
	origin   int64
	uploaded int64 // bytes that the second tier has confirmed

	tail    tail.Tail
	durable int64 // bytes that readers may see
	// claimed is the size when a checkpoint last took over the segment. The block
	// that it ends in may be in the file, so the journal has to cover any rewrite.
	claimed   int64
	allocated int64
	fileBytes int64 // the size of the file, which an earlier run may have allocated
	lastRun   Seq   // the last commit that wrote straight to the file
	created   Seq   // the file is made only once this is durable, so no crash can orphan it
	pending   int   // 1 + the index of its append in the pending commit, or 0

	users int // readers, commits and I/O that need its bytes
	marks marks

	// opened is its end when it was loaded. What has been appended since can be proven without the rest of its stretch.
	opened index.Entry

	spared int64 // bytes that its spare is known to hold

	// The flags are together, since padding counts when there are tens of thousands of partitions.
	sealed   bool
	remote   bool // it is only there
	removed  bool // the file has gone ahead of its grave
	linked   bool // the file's directory entry is durable
	busy     bool // somebody is allocating or linking it
	settled  bool // sealed, and whole in its file as of a published checkpoint; its indexes no longer change
	changed  bool // since the last checkpoint
	buried   bool
	keepFile bool // the file's bytes past its size may be all that is left of something
	mended   bool // a copy without its damage has replaced it
}

func segmentStem(id LogID, base, generation int64) string {
	return fmt.Sprintf("%s/%020d.%d", id.dir(), base, generation)
}

func (l *Log) newSegment(base, generation int64) *segment {
	seg := &segment{
		log: l, base: base, generation: generation,
		name:  segmentStem(l.id, base, generation) + dataSuffix,
		index: index.New(base),
	}
	seg.tail.Reset(l.store.pool, 0)
	return seg
}

func (seg *segment) size() int64 { return seg.index.End().Position }

// lastAppendUnlocked is when the last batch came. It takes the lock itself.
func (seg *segment) lastAppendUnlocked() int64 {
	seg.log.store.mu.Lock()
	defer seg.log.store.mu.Unlock()
	return seg.index.End().AppendTime
}

// describe notes a batch at the segment's end.
func (seg *segment) describe(batch protocol.Batch, now int64) {
	if seg.size() == 0 {
		seg.firstTimestamp, seg.firstAppend = batch.MaxTimestamp(), now
	}
	seg.index.Add(batch, now)
}

// inFile sets up a segment whose file holds all of it, durably.
func (seg *segment) inFile() {
	size := seg.size()
	seg.tail.Reset(seg.log.store.pool, size)
	seg.opened = seg.index.End()
	seg.durable, seg.claimed, seg.linked, seg.settled = size, size, size > 0, seg.sealed
}

func (seg *segment) retain() { seg.users++ }

func (seg *segment) release() {
	if seg.users--; seg.gone() {
		seg.tail.Drop()
	}
}

// gone reports whether the segment has left its log and nobody needs its bytes.
func (seg *segment) gone() bool { return seg.buried && seg.users == 0 }

// releaseUnlocked releases a retained segment, and takes the lock itself.
func (seg *segment) releaseUnlocked() {
	s := seg.log.store
	s.mu.Lock()
	defer s.mu.Unlock()
	seg.release()
}

// ReadAt reads a retained segment, from memory where it can, and checks nothing. It does I/O.
func (seg *segment) ReadAt(buf []byte, position int64) (int, error) {
	s := seg.log.store
	inFile := seg.copyResident(buf, position)
	if inFile == 0 {
		return len(buf), nil
	}
	if n, err := s.readFile(seg.name, buf[:inFile], position); err != nil {
		return n, seg.failed(err)
	}
	return len(buf), nil
}

// copyResident fills the end of buf from the tail, and returns how many bytes
// before that have to come from the file. It takes the lock itself.
func (seg *segment) copyResident(buf []byte, position int64) (inFile int64) {
	s := seg.log.store
	s.mu.Lock()
	defer s.mu.Unlock()
	inFile = min(max(seg.tail.Start()-position, 0), int64(len(buf)))
	seg.tail.AppendTo(buf[:inFile], position+inFile, position+int64(len(buf)))
	return inFile
}

// readUncached fills buf from the start of one block, past the page cache. It does I/O.
func (s *Store) readUncached(name string, buf []byte, position int64) error {
	file, err := s.files.Open(name, writeDirect)
	if err != nil {
		return err
	}
	defer file.Release()
	block, err := memory.Map(int(s.block))
	if err != nil {
		return err
	}
	defer block.Unmap()
	if n, err := file.ReadAt(block, position); n < len(buf) {
		return fmt.Errorf("%s at byte %d: %w", name, position+int64(n), err)
	}
	copy(buf, block)
	return nil
}

// readFile fills buf through the page cache. It does I/O.
func (s *Store) readFile(name string, buf []byte, position int64) (int, error) {
	file, err := s.files.Open(name, 0)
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
