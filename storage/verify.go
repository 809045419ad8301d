package storage

import (
	"cmp"
	"time"

	"skerry/internal/base/meter"
	"skerry/storage/internal/index"
)

const (
	// checkLifetime is how long a check speaks for the page cache. It is enough to hand the bytes to a
	// socket that has room. After that, the kernel may have read a page again, or a program changed it.
	checkLifetime = 25 * time.Millisecond
	// recheckBytes bounds what a sender checks again at a time, since a slow socket takes little of it.
	recheckBytes = 256 << 10
)

// checked is a range of a local segment that has passed its checksums. The zero value is empty.
type checked struct {
	from, to int64
	at       meter.Instant
	inFile   int64 // where the tail started. It starts earlier once it has read its partial block again.
}

// reach returns how far the check still speaks for the bytes from a position on.
func (c checked) reach(position int64) int64 {
	if position < c.from || position >= c.to || meter.Now().Sub(c.at) > checkLifetime {
		return position
	}
	return c.to
}

// largeStretch lets a part of a stretch be verified without the rest, once all of it has been.
// A slow consumer of a large batch would otherwise have the whole batch read for each send.
type largeStretch struct {
	from, to int64
	// checksums has the running checksum at the start, and after each largePartBytes.
	checksums []uint32
}

const largePartBytes = int64(len(stretchBuffer{}))

// verify returns once a range is in memory and has passed the index's checksums. Every read of
// what has been on a disk goes through it. With an error, it may say how far the range is sound.
func (r *reader) verify(from, to int64) (sound index.Entry, err error) {
	seg := r.segment
	if to = min(to, r.fresh); from >= to {
		return sound, nil
	}
	if seg.remote {
		sound, err = r.download(from, to)
		return sound, seg.failed(err)
	}
	start := r.checked.reach(from)
	if start >= to {
		return sound, nil
	}
	first, err := r.stretchAt(start)
	last := first
	if err == nil && first.End.Position < to {
		last, err = r.stretchAt(to - 1)
	}
	if err == nil {
		err = r.warm(first.Start.Position, last.End.Position)
	}
	if err == nil {
		sound, err = r.verifyStretches(first, last.End.Position)
	}
	if err != nil {
		return sound, seg.failed(err)
	}
	if start == from {
		r.checked = checked{from: first.Start.Position, at: meter.Now(), inFile: r.inFile}
	}
	r.checked.to = min(last.End.Position, r.fresh)
	return sound, nil
}

func (r *reader) verifyStretches(st index.Stretch, to int64) (sound index.Entry, err error) {
	for err == nil {
		sound = st.Start
		if err = r.verifyStretch(st); err != nil || st.End.Position >= to {
			break
		}
		st, err = r.stretchAfter(st) // without a buffer, since this may wait for the index to be rebuilt
	}
	return sound, err
}

func (r *reader) verifyStretch(st index.Stretch) (err error) {
	buffer := beginWalk()
	defer buffer.endWalk()
	var large *largeStretch
	if r.rechecking && st.End.Position-st.Start.Position > recheckBytes {
		large = &largeStretch{from: st.Start.Position, to: st.End.Position, checksums: []uint32{0}}
	}
	var checksum uint32
	for position := st.Start.Position; position < st.End.Position; position += largePartBytes {
		if checksum, err = r.extendOverPart(checksum, buffer, position, st.End.Position); err != nil {
			return err
		}
		if large != nil {
			large.checksums = append(large.checksums, checksum)
		}
	}
	if checksum != st.End.Checksum {
		return r.segment.damaged(st.Start.Position)
	}
	r.large = cmp.Or(large, r.large)
	return nil
}

// extendOverPart adds to a checksum the largePartBytes at a position, or those before end.
func (r *reader) extendOverPart(checksum uint32, buffer *stretchBuffer, position, end int64) (uint32, error) {
	part := buffer[:min(largePartBytes, end-position)]
	_, err := r.segment.ReadAt(part, position)
	return extendChecksum(checksum, part), err
}

// verifyParts is verify for a range within r.large.
func (r *reader) verifyParts(from, to int64) error {
	large := r.large
	first, end := (from-large.from)/largePartBytes, (to-large.from+largePartBytes-1)/largePartBytes
	from, to = large.from+first*largePartBytes, min(large.from+end*largePartBytes, large.to)
	if err := r.warm(from, to); err != nil {
		return r.segment.failed(err)
	}
	buffer := beginWalk()
	defer buffer.endWalk()
	for i := first; i < end; i++ {
		checksum, err := r.extendOverPart(large.checksums[i], buffer, large.from+i*largePartBytes, to)
		if err != nil {
			return err
		}
		if checksum != large.checksums[i+1] {
			return r.segment.damaged(large.from)
		}
	}
	r.checked = checked{from: from, to: min(to, r.fresh), at: meter.Now(), inFile: r.inFile}
	return nil
}

// verifyAgain verifies from..need, and goes on towards ahead unless that crosses an end of r.large.
func (r *reader) verifyAgain(from, need, ahead int64) error {
	if large := r.large; large != nil && need <= large.to {
		if from >= large.from {
			return r.verifyParts(from, min(ahead, large.to))
		}
		ahead = min(ahead, large.from)
	}
	_, err := r.verify(from, max(need, ahead))
	return err
}

// recheck precedes each use of local records. It verifies them again if their check is old, or the kernel has
// dropped a page since. It returns how far they may be used: at least to need, and at most to want. It does I/O.
func (r *Records) recheck(from, need, want int64) (to int64, err error) {
	seg, s := r.segment, r.segment.log.store
	s.mu.Lock()
	inFile, fresh := seg.tail.Start(), seg.tail.Fresh()
	s.mu.Unlock()
	if from >= fresh {
		return want, nil
	}
	to = min(r.checked.reach(from), want)
	if to >= min(need, fresh) && inFile >= r.checked.inFile && seg.cached(from, min(to, inFile)) {
		return max(to, need), nil
	}
	s.mu.Lock()
	reader := newReader(seg)
	s.mu.Unlock()
	defer reader.close()
	reader.rechecking, reader.large = true, r.large
	if err := reader.verifyAgain(from, need, max(need, min(from+recheckBytes, r.to))); err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		return 0, s.refusal(err)
	}
	r.checked, r.large = reader.checked, reader.large
	return max(need, min(r.checked.to, want)), nil
}

// cached reports whether the page cache has a range of the segment's file. It does I/O.
func (seg *segment) cached(from, to int64) bool {
	if from >= to {
		return true
	}
	file, err := seg.log.store.files.Open(seg.name, 0)
	if err != nil {
		return false
	}
	defer file.Release()
	return file.Resident(from, to-from)
}
