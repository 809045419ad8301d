package storage

import (
	"bytes"
	"io"

	"skerry/storage/internal/sift"
)

const (
	// ownFile names, among the sources of a stretch, the segment's own file.
	ownFile = ""
	// ownChecksums names that file with its headers corrected.
	ownChecksums = "its checksums"
	// maxCorrectedBytes bounds the stretch that is held in memory to be corrected.
	maxCorrectedBytes = 16 << 20
)

// segmentCopy is another place that has the first bytes of a segment.
type segmentCopy struct {
	name  string
	bytes int64
	data  io.ReaderAt
	// stray means that it only may be this segment's, and counts only where it passes a checksum.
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

// best returns the source that has the most of a stretch, and whether that is all, as it was written.
func (in *inspection) best(st stretch, copies []segmentCopy) (best overlay, exact bool, err error) {
	sources := []overlay{{rest: in.data}}
	for _, c := range copies {
		if c.bytes > st.Start.Position {
			sources = append(sources, overlay{c, in.data})
		}
	}
	for _, source := range sources {
		if exact, err := in.sound(source, st); exact || err != nil {
			return source, exact, err
		}
	}
	if corrected, err := in.corrected(st); corrected != nil || err != nil {
		return overlay{segmentCopy{name: ownChecksums}, corrected}, true, err
	}
	best, err = in.mostSound(st, sources)
	return best, false, err
}

// mostSound chooses among sources that all fail a stretch's checksum. The segment's own file comes first.
func (in *inspection) mostSound(st stretch, sources []overlay) (best overlay, err error) {
	most, own := int64(-1), in.data
	for _, source := range sources {
		source.rest = own
		// A file that has shown itself to be another's stays so, though its later stretches start within batches.
		foreign := in.foreign[source.name]
		if !foreign {
			if foreign, err = in.misplaced(source, st); err != nil {
				return best, err
			}
			in.foreign[source.name] = foreign
		}
		if foreign && source.name == ownFile {
			own = blanked{in.data, in.fresh} // what has never left memory is the segment's own
			source.rest = own
		} else if foreign {
			continue
		}
		n, err := in.soundBytes(source, st)
		if err != nil {
			return best, err
		}
		if n == st.End.Position-st.Start.Position {
			return source, nil
		}
		if n > most && !source.stray {
			best, most = source, n
		}
	}
	return best, nil
}

// corrected returns a stretch of the segment with its headers put right, or nil if that does not make it sound.
func (in *inspection) corrected(st stretch) (io.ReaderAt, error) {
	size := st.End.Position - st.Start.Position
	if st.unindexed || size > maxCorrectedBytes {
		return nil, nil
	}
	data := make([]byte, size)
	if _, err := in.data.ReadAt(data, st.Start.Position); err != nil {
		return nil, err
	}
	damaged := sift.Stretch{
		Data: data, Seed: st.seed, Checksum: st.End.Checksum,
		First: st.Start.Offset, End: st.End.Offset, EpochAt: in.segment.log.EpochAt,
	}
	if isZero(data) || !damaged.Correct() {
		return nil, nil
	}
	return shifted{bytes.NewReader(data), st.Start.Position}, nil
}

// shifted reads bytes that belong at an origin.
type shifted struct {
	data   io.ReaderAt
	origin int64
}

func (s shifted) ReadAt(buf []byte, position int64) (int, error) {
	return s.data.ReadAt(buf, position-s.origin)
}
