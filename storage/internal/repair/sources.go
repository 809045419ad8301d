package repair

import (
	"bytes"
	"io"
	"skerry/storage/internal/batchscan"
	"skerry/storage/internal/damage"
)

const (
	// ownFile names, among the sources of a chunk, the segment's own file.
	ownFile = ""
	// ownChecksums names that file with its headers corrected.
	ownChecksums = "its checksums"
	// maxCorrectedBytes bounds the chunk that is held in memory to be corrected.
	maxCorrectedBytes = 16 << 20
)

// segmentCopy is another place that has the first bytes of a segment.
type segmentCopy struct {
	name  string
	bytes int64
	data  io.ReaderAt
	// stray means that the copy only may be this segment's, and counts only where it passes a checksum.
	stray bool
}

// overlay reads from a copy as far as that goes, and then from the segment.
type overlay struct {
	segmentCopy
	rest io.ReaderAt
}

func (o overlay) ReadAt(buf []byte, position int64) (int, error) {
	n := min(max(o.bytes-position, 0), int64(len(buf)))
	if n > 0 {
		if read, err := o.data.ReadAt(buf[:n], position); int64(read) < n {
			return 0, err
		}
	}
	if n == int64(len(buf)) {
		return len(buf), nil
	}
	read, err := o.rest.ReadAt(buf[n:], position+n)
	return int(n) + read, err
}

// best returns the source that has the most of a chunk, and whether that is all, as it was written.
func (in *inspection) best(c chunk, copies []segmentCopy) (best overlay, exact bool, err error) {
	sources := []overlay{{rest: in.data}}
	for _, other := range copies {
		if other.bytes > c.Start.Position {
			sources = append(sources, overlay{other, in.data})
		}
	}
	for _, source := range sources {
		if exact, err := in.sound(source, c); exact || err != nil {
			return source, exact, err
		}
	}
	if corrected, err := in.corrected(c); corrected != nil || err != nil {
		return overlay{segmentCopy{name: ownChecksums}, corrected}, true, err
	}
	best, err = in.mostSound(c, sources)
	return best, false, err
}

// mostSound chooses among sources that all fail a chunk's checksum. The segment's own file comes first.
func (in *inspection) mostSound(c chunk, sources []overlay) (best overlay, err error) {
	most, own := int64(-1), in.data
	for _, source := range sources {
		source.rest = own
		// A file that has shown itself to be another's stays so, though its later chunks start within batches.
		foreign := in.foreign[source.name]
		if !foreign {
			if foreign, err = in.misplaced(source, c); err != nil {
				return best, err
			}
			in.foreign[source.name] = foreign
		}
		if foreign && source.name == ownFile {
			own = blanked{in.data, in.Fresh} // What has never left memory is the segment's own.
			source.rest = own
		} else if foreign {
			continue
		}
		n, err := c.soundBytes(source)
		if err != nil {
			return best, err
		}
		if n == c.size() {
			return source, nil
		}
		if n > most && !source.stray {
			best, most = source, n
		}
	}
	return best, nil
}

// corrected returns a chunk of the segment with its headers put right, or nil if that does not make it sound.
func (in *inspection) corrected(c chunk) (io.ReaderAt, error) {
	size := c.size()
	if c.unindexed || size > maxCorrectedBytes {
		return nil, nil
	}
	data := make([]byte, size)
	if _, err := in.data.ReadAt(data, c.Start.Position); err != nil {
		return nil, err
	}
	damaged := batchscan.Chunk{
		Data: data, Seed: c.seed, Checksum: c.End.Checksum,
		First: c.Start.Offset, End: c.End.Offset, EpochAt: in.Segment.Log.EpochAt,
	}
	if damage.IsZero(data) || !damaged.Correct() {
		return nil, nil
	}
	return shifted{bytes.NewReader(data), c.Start.Position}, nil
}

// shifted reads bytes that belong at an origin.
type shifted struct {
	data   io.ReaderAt
	origin int64
}

func (s shifted) ReadAt(buf []byte, position int64) (int, error) {
	return s.data.ReadAt(buf, position-s.origin)
}
