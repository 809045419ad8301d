package journal

import (
	"errors"
	"fmt"
	"hash/crc32"

	"skerry/internal/memory"
	"skerry/internal/vfs"
)

var (
	// ErrIncomplete is returned by a visitor whose record names data that is not there.
	ErrIncomplete = errors.New("the commit is incomplete")
	// ErrDamaged means that a commit which had been durable cannot be read.
	ErrDamaged = errors.New("the journal is damaged")
)

const (
	readAheadBytes = 2 << 20
	// inFlightBytes is more than the records that can be under way at once.
	inFlightBytes = 8 << 20
)

// Replay visits the payload of each record after the head, and moves the head
// past it. It stops quietly at a torn tail: a bad record, or one that visit
// finds incomplete, which no later record says had been durable.
func (j *Journal) Replay(visit func(payload []byte) error) error {
	// No record exceeds half the ring, and untouched memory costs nothing.
	region, err := memory.Map(int(j.layout.Bytes))
	if err != nil {
		return err
	}
	defer region.Unmap()
	w := &window{journal: j, region: region, limit: j.freed + j.layout.Bytes}

	for {
		h, payload, err := w.next()
		if err == nil {
			err = visit(payload)
		}
		if errors.Is(err, ErrIncomplete) {
			return w.checkTorn(err)
		}
		if err != nil {
			return fmt.Errorf("journal record %d: %w", j.head.Seq+1, err)
		}
		j.advance(h)
	}
}

// window reads the ring forwards in large pieces.
type window struct {
	journal  *Journal
	region   memory.Region
	from, to int64
	limit    int64 // one lap past the checkpoint
}

func (w *window) read(offset int64, size int) ([]byte, error) {
	if offset+int64(size) > w.limit {
		return nil, ErrIncomplete
	}
	if offset < w.from || offset+int64(size) > w.to {
		w.from, w.to = offset, min(offset+int64(max(size, readAheadBytes)), w.limit)
		if err := vfs.Do(w.journal.fs, w.journal.ops(vfs.OpRead, offset, w.region[:w.to-offset])...); err != nil {
			return nil, fmt.Errorf("read the journal: %w", err)
		}
	}
	return w.region[offset-w.from:][:size], nil
}

func (w *window) next() (header, []byte, error) {
	j := w.journal
	block, err := w.read(j.head.Offset, j.layout.Block)
	if err != nil {
		return header{}, nil, err
	}
	h, ok := parseHeader(block, j.layout.Salt)
	if !ok || h.boot != j.head.Boot || h.seq != j.head.Seq+1 || h.previous != j.head.Checksum {
		return h, nil, fmt.Errorf("%w: its record is missing", ErrIncomplete)
	}
	record, err := w.read(j.head.Offset, j.RecordSize(int(h.length)))
	if err != nil {
		return h, nil, err
	}
	payload := record[HeaderSize:][:h.length]
	if crc32.Checksum(payload, castagnoli) != h.payloadChecksum {
		return h, nil, fmt.Errorf("%w: its record fails its checksum", ErrIncomplete)
	}
	return h, payload, nil
}

// checkTorn searches on for a record that vouches for the bad one, far enough to see past a whole lost file.
func (w *window) checkTorn(cause error) error {
	j := w.journal
	bad, end := j.head.Seq+1, min(j.head.Offset+j.layout.fileBytes()+inFlightBytes, w.limit)
	for offset := j.head.Offset; offset < end; offset += int64(j.layout.Block) {
		block, err := w.read(offset, j.layout.Block)
		if err != nil {
			return err
		}
		if h, ok := parseHeader(block, j.layout.Salt); ok && h.boot >= j.head.Boot && h.durable >= bad {
			return fmt.Errorf("%w: commit %d says that commit %d was durable, but %s", ErrDamaged, h.seq, bad, cause.Error())
		}
	}
	return nil
}
