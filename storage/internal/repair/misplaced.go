package repair

import (
	"bytes"
	"encoding/binary"
	"io"
	"path"
	"skerry/protocol"
	"skerry/storage/internal/damage"
	"skerry/storage/internal/index"
	"skerry/storage/internal/segment"
	"skerry/storage/internal/writer"
	"slices"
	"strings"
)

// A batch's own checksum does not say whose it is. So before a repair keeps any batch of a
// chunk that fails the index's checksum, it asks whether damage can explain the failure. Damage
// makes no sound batches, so sound ones that contradict the index are another file's.

// misplaced reports whether a source has another file's batches in a chunk that it cannot prove.
func (in *inspection) misplaced(source io.ReaderAt, c chunk) (bool, error) {
	seg, f := in.Segment, c.scanner(source, true)
	var starts []int64 // These are the positions at which the last chunk may begin.
	position, next, shifted := c.Start.Position, c.Start.Offset, 0
	for position < c.End.Position {
		b, err := f.BatchAt(position)
		if err != nil {
			return false, err
		}
		if b == nil {
			return in.stopsLikeAnotherFile(source, c, position)
		}
		if b.BaseOffset() < next || b.BaseOffset() > next && seg.Generation == 0 {
			shifted++ // Damage may have changed one batch's offset.
		}
		if shifted > 1 || b.MaxTimestamp() > c.End.MaxTimestamp || position == 0 && b.MaxTimestamp() != in.began {
			return true, nil
		}
		for len(starts) > 0 && position-starts[0] >= index.ChunkBytes {
			starts = starts[1:]
		}
		starts = append(starts, position)
		position, next = position+int64(b.Size()), next+int64(b.LastOffsetDelta())+1
	}
	if !c.unindexed {
		return true, nil // Nothing is damaged, and yet the chunk is not what was written.
	}
	// What is left of the index has the checksum of the last chunk, but not where that begins.
	for _, start := range starts {
		last := chunk{Chunk: c.Chunk}
		last.Start.Position = start
		if sound, err := in.sound(source, last); sound || err != nil {
			return false, err
		}
	}
	return true, nil
}

// stopsLikeAnotherFile looks at the position up to which a chunk has sound batches.
func (in *inspection) stopsLikeAnotherFile(source io.ReaderAt, c chunk, position int64) (bool, error) {
	left := c.End.Position - position
	if left < protocol.BatchHeaderSize {
		return true, nil
	}
	header := make(protocol.Batch, protocol.BatchHeaderSize)
	if _, err := source.ReadAt(header, position); err != nil {
		return false, err
	}
	if damage.IsZero(header) && position > 0 && c.Start.Position == 0 {
		return in.startsLikeAnother(source) // The file may have been cut short, or be a shorter one.
	}
	if !header.HasPlausibleHeader() || int64(header.Size()) <= left {
		return false, nil
	}
	// The batch runs past the chunk. If only its length is wrong, it ends with the chunk, or sound ones follow.
	const guardedFrom = 21
	rest := chunk{Chunk: c.Chunk}
	rest.Start.Position, rest.End.Checksum = position+guardedFrom, binary.BigEndian.Uint32(header[guardedFrom-4:])
	if sound, err := in.sound(source, rest); sound || err != nil {
		return false, err
	}
	n, err := rest.soundBytes(source)
	return n == 0, err
}

// startsLikeAnother reports whether another segment starts with the batch that a source starts with.
// Partitions that one producer fills often begin in the same millisecond.
func (in *inspection) startsLikeAnother(source io.ReaderAt) (bool, error) {
	header := make([]byte, protocol.BatchHeaderSize)
	if _, err := source.ReadAt(header, 0); err != nil {
		return false, err
	}
	alike := in.others(func(other *segment.Segment) bool { return other.FirstTimestamp == in.began })
	return slices.ContainsFunc(alike, func(name string) bool { return bytes.Equal(in.firstHeader(name), header) }), nil
}

// others names the local segments that match, and that share the inspected one's log or base offset.
func (in *inspection) others(match func(*segment.Segment) bool) (names []string) {
	seg := in.Segment
	in.repairer.Writer.Logs.Each(func(l *writer.Log) {
		for _, other := range l.Segments {
			if other != seg && !other.Remote && (other.Log == seg.Log || other.Base == seg.Base) && match(other) {
				names = append(names, other.Name)
			}
		}
	})
	return names
}

// firstHeader returns nil for a file that cannot be read.
func (in *inspection) firstHeader(name string) protocol.Batch {
	file, err := in.dir.FS.Open(name, 0)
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
func (j *job) findOwnFile() (found []string) {
	const maxFound = 16 // Each file stays open while the segment is repaired.
	var names []string
	aside, _ := j.dir.FS.List(damage.AsideDir) // The directory may not exist.
	for _, name := range aside {
		if strings.Contains(name, segment.DataSuffix+".") {
			names = append(names, path.Join(damage.AsideDir, name))
		}
	}
	if j.foreign[ownFile] {
		names = append(names, j.others(func(*segment.Segment) bool { return true })...)
	}
	for _, name := range names {
		header := j.firstHeader(name)
		if header.HasPlausibleHeader() && header.MaxTimestamp() == j.began && header.BaseOffset() >= j.Segment.Base &&
			name != j.kept && len(found) < maxFound {
			found = append(found, name)
		}
	}
	return found
}

// blanked reads zeros in place of the bytes before a position.
type blanked struct {
	source io.ReaderAt
	before int64
}

func (b blanked) ReadAt(buf []byte, position int64) (int, error) {
	n := min(max(b.before-position, 0), int64(len(buf)))
	clear(buf[:n])
	if n < int64(len(buf)) {
		if _, err := b.source.ReadAt(buf[n:], position+n); err != nil {
			return 0, err
		}
	}
	return len(buf), nil
}
