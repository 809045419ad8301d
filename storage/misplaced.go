package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"skerry/internal/base/disk/vfs"
	"skerry/protocol"
	"skerry/storage/internal/index"
)

// A batch's own checksum does not say whose it is. So before the mender keeps any batch of a
// stretch that fails the index's checksum, it asks whether damage can explain the failure. Damage
// makes no sound batches, so sound ones that contradict the index are another file's.

// misplaced reports whether a source has another file's batches in a stretch that it cannot prove.
func (in *inspection) misplaced(source io.ReaderAt, st stretch) (bool, error) {
	seg, f := in.segment, in.sifter(source, st, true)
	var starts []int64 // of the batches with which the last stretch may begin
	position, next, shifted := st.Start.Position, st.Start.Offset, 0
	for position < st.End.Position {
		b, err := f.BatchAt(position)
		if err != nil {
			return false, err
		}
		if b == nil {
			return in.stopsLikeAnotherFile(source, st, position)
		}
		if b.BaseOffset() < next || b.BaseOffset() > next && seg.generation == 0 {
			shifted++ // damage may have changed one
		}
		if shifted > 1 || b.MaxTimestamp() > st.End.MaxTimestamp || position == 0 && b.MaxTimestamp() != in.began {
			return true, nil
		}
		for len(starts) > 0 && position-starts[0] >= index.StretchBytes {
			starts = starts[1:]
		}
		starts = append(starts, position)
		position, next = position+int64(b.Size()), next+int64(b.LastOffsetDelta())+1
	}
	if !st.unindexed {
		return true, nil // nothing is damaged, and yet it is not what was written
	}
	// What is left of the index has the checksum of the last stretch, but not where that begins.
	for _, start := range starts {
		last := stretch{Stretch: st.Stretch}
		last.Start.Position = start
		if sound, err := in.sound(source, last); sound || err != nil {
			return false, err
		}
	}
	return true, nil
}

// stopsLikeAnotherFile looks at the position up to which a stretch has sound batches.
func (in *inspection) stopsLikeAnotherFile(source io.ReaderAt, st stretch, position int64) (bool, error) {
	left := st.End.Position - position
	if left < protocol.BatchHeaderSize {
		return true, nil
	}
	header := make(protocol.Batch, protocol.BatchHeaderSize)
	if _, err := source.ReadAt(header, position); err != nil {
		return false, err
	}
	if isZero(header) && position > 0 && st.Start.Position == 0 {
		return in.hasTwin(source) // the file may have been cut short, or be a shorter one
	}
	if !header.HasPlausibleHeader() || int64(header.Size()) <= left {
		return false, nil
	}
	// The batch runs past the stretch. If only its length is wrong, it ends with the stretch, or sound ones follow.
	const guardedFrom = 21
	rest := stretch{Stretch: st.Stretch}
	rest.Start.Position, rest.End.Checksum = position+guardedFrom, binary.BigEndian.Uint32(header[guardedFrom-4:])
	if sound, err := in.sound(source, rest); sound || err != nil {
		return false, err
	}
	n, err := in.soundBytes(source, rest)
	return n == 0, err
}

func isZero(data []byte) bool { return len(bytes.TrimRight(data, "\x00")) == 0 }

// hasTwin reports whether another segment starts with the batch that a source starts with.
// Partitions that one producer fills often begin in the same millisecond.
func (in *inspection) hasTwin(source io.ReaderAt) (bool, error) {
	header := make([]byte, protocol.BatchHeaderSize)
	if _, err := source.ReadAt(header, 0); err != nil {
		return false, err
	}
	s := in.segment.log.store
	twins := in.segment.others(func(other *segment) bool { return other.firstTimestamp == in.began })
	return slices.ContainsFunc(twins, func(name string) bool { return bytes.Equal(s.firstHeader(name), header) }), nil
}

// others names the local segments that match, and that share this one's log or base offset. It takes the lock itself.
func (seg *segment) others(match func(*segment) bool) (names []string) {
	s := seg.log.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.logs {
		for _, other := range l.segments {
			if other != seg && !other.remote && (l == seg.log || other.base == seg.base) && match(other) {
				names = append(names, other.name)
			}
		}
	}
	return names
}

// firstHeader returns nil for a file that cannot be read. It does I/O.
func (s *Store) firstHeader(name string) protocol.Batch {
	file, err := s.fs.Open(name, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	header := make(protocol.Batch, protocol.BatchHeaderSize)
	if _, err := file.ReadAt(header, 0); err != nil {
		return nil
	}
	return header
}

// findOwnFile looks for the segment's file under other names, as two files may have been
// swapped. It is then in the other segment's place, or has been set aside from there.
func (m *mender) findOwnFile() (found []string) {
	const maxFound = 16 // each is open while the segment is mended
	s := m.store
	var names []string
	aside, _ := s.fs.List(damagedDir) // there may be none
	for _, name := range aside {
		if strings.Contains(name, dataSuffix+".") {
			names = append(names, path.Join(damagedDir, name))
		}
	}
	if m.foreign[ownFile] {
		names = append(names, m.segment.others(func(*segment) bool { return true })...)
	}
	for _, name := range names {
		header := s.firstHeader(name)
		if header.HasPlausibleHeader() && header.MaxTimestamp() == m.began && header.BaseOffset() >= m.segment.base &&
			name != m.kept && len(found) < maxFound {
			found = append(found, name)
		}
	}
	return found
}

// keepWhole sets aside a copy of all of a misplaced file, which may be the only one that another
// segment has left. Keeping the same again changes nothing.
func (in *inspection) keepWhole() (kept string, err error) {
	s, raw := in.segment.log.store, in.raw
	buffer := make([]byte, scanBytes)
	if _, err := raw.ReadAt(buffer, 0); err != nil {
		return "", err
	}
	kept = fmt.Sprintf("%s.%08x", asideName(in.segment.name), extendChecksum(0, buffer))
	if size, err := vfs.FileSize(s.fs, kept); err == nil && size >= raw.size {
		return kept, nil
	}
	s.damage.keeping.Lock()
	defer s.damage.keeping.Unlock()
	const draft = damagedDir + "/draft"
	err = s.reserve.Guard(true, func() error {
		if err := errors.Join(s.makeDamagedDir(), vfs.RemoveIfPresent(s.fs, draft)); err != nil {
			return err
		}
		return s.copyNonzero(draft, raw, buffer)
	})
	if err == nil {
		err = s.fs.Rename(draft, kept)
	}
	if err != nil {
		return "", errors.Join(err, vfs.RemoveIfPresent(s.fs, draft))
	}
	return kept, s.fs.Sync(damagedDir)
}

// copyNonzero leaves holes for zeros, as an active segment is allocated far ahead. It does I/O.
func (s *Store) copyNonzero(name string, from *rawFile, buffer []byte) error {
	file, err := s.fs.Open(name, vfs.Write|vfs.Create)
	if err != nil {
		return err
	}
	for at := int64(0); at < from.size && err == nil; at += int64(len(buffer)) {
		part := buffer[:min(int64(len(buffer)), from.size-at)]
		if _, err = from.ReadAt(part, at); err != nil || isZero(part) {
			continue
		}
		if err = file.Allocate(at + int64(len(part))); err == nil {
			_, err = file.WriteAt(part, at)
		}
	}
	if err == nil {
		err = file.Truncate(from.size)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return s.fs.Sync(name)
}

// blanked reads zeros in place of the bytes before a position.
type blanked struct {
	source io.ReaderAt
	before int64
}

func (b blanked) ReadAt(buf []byte, position int64) (int, error) {
	n := min(max(b.before-position, 0), int64(len(buf)))
	if clear(buf[:n]); n < int64(len(buf)) {
		if _, err := b.source.ReadAt(buf[n:], position+n); err != nil {
			return 0, err
		}
	}
	return len(buf), nil
}
