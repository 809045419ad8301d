package journal

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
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
	w, err := j.newWindow(j.freed + j.layout.Bytes)
	if err != nil {
		return err
	}
	defer w.region.Unmap()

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

// Overtaken reports whether a later boot has written at the head, so that the checkpoint which gave it was not the
// last.
func (j *Journal) Overtaken() (bool, error) {
	w, err := j.newWindow(j.head.Offset)
	if err != nil {
		return false, err
	}
	defer w.region.Unmap()
	// After a lap, the head may be in the middle of a record.
	for offset := j.head.Offset; offset < j.head.Offset+min(inFlightBytes, j.layout.Bytes); offset = w.limit {
		w.limit += int64(j.layout.Block) // The first block nearly always decides, so nothing is read ahead.
		block, err := w.read(offset, j.layout.Block)
		if err != nil {
			return false, err
		}
		if h, ok := parseHeader(block, j.layout.Salt); ok || bytes.Count(block, []byte{0}) == len(block) {
			return ok && h.boot > j.head.Boot, nil
		}
	}
	return false, nil
}

// window reads the ring forwards in large parts.
type window struct {
	journal  *Journal
	region   memory.Region
	from, to int64
	limit    int64
	reached  int64   // It is the end of the last read.
	bad      []int64 // These blocks read as zeros, because the disk cannot return them.
}

func (j *Journal) newWindow(limit int64) (*window, error) {
	// No record exceeds half the ring, and untouched memory costs nothing.
	region, err := memory.Map(int(j.layout.Bytes))
	return &window{journal: j, region: region, limit: limit}, err
}

func (w *window) read(offset int64, size int) ([]byte, error) {
	if w.reached = offset + int64(size); w.reached > w.limit || size > len(w.region) {
		return nil, ErrIncomplete
	}
	if offset < w.from || w.reached > w.to {
		w.from, w.to = offset, min(offset+int64(min(max(size, readAheadBytes), len(w.region))), w.limit)
		var failures error
		at := offset
		w.journal.split(offset, w.region[:w.to-offset], func(file vfs.File, within int64, part []byte) {
			bad, err := vfs.ReadAround(file, part, within, w.journal.layout.Block)
			for _, block := range bad {
				w.bad = append(w.bad, at+block-within)
			}
			failures, at = errors.Join(failures, err), at+int64(len(part))
		})
		if failures != nil {
			return nil, fmt.Errorf("read the journal: %w", failures)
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
	payload, err := w.payload(j.head.Offset, h)
	return h, payload, err
}

func (w *window) payload(offset int64, h header) ([]byte, error) {
	record, err := w.read(offset, w.journal.RecordSize(int(h.length)))
	if err != nil {
		return nil, err
	}
	payload := record[HeaderSize:][:h.length]
	if crc32.Checksum(payload, castagnoli) != h.payloadChecksum {
		return nil, fmt.Errorf("%w: its record fails its checksum", ErrIncomplete)
	}
	return payload, nil
}

// checkTorn searches on for a record that shows the bad one to have been durable, far enough to see past a whole lost
// file.
func (w *window) checkTorn(cause error) error {
	j := w.journal
	// No power cut does either of these, and what would have confirmed may be gone too.
	for offset := j.head.Offset; offset < min(w.reached, w.limit); offset += int64(j.layout.Block) {
		if file := j.layout.fileAt(offset); j.wiped[file] {
			return fmt.Errorf("%w: %s is missing, cut short, wiped or another directory's", ErrDamaged, Names()[file])
		} else if slices.Contains(w.bad, offset) {
			return fmt.Errorf("%w: the disk cannot read commit %d", ErrDamaged, j.head.Seq+1)
		}
	}
	bad, end := j.head.Seq+1, min(j.head.Offset+j.layout.fileBytes()+inFlightBytes, w.limit)
	for offset := j.head.Offset; offset < end; offset += int64(j.layout.Block) {
		block, err := w.read(offset, j.layout.Block)
		if err != nil {
			return err
		}
		if h, ok := parseHeader(block, j.layout.Salt); ok && h.boot >= j.head.Boot && h.durable >= bad {
			return fmt.Errorf("%w: commit %d says that commit %d was durable, but %s",
				ErrDamaged, h.seq, bad, cause.Error())
		}
	}
	return nil
}
