package reader

import (
	"cmp"
	"skerry/internal/base/meter"
	"skerry/storage/internal/index"
	"skerry/storage/internal/segment"
	"time"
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
	inFile   int64 // It is where the tail started. A tail starts earlier once it has reloaded a block.
}

// reach returns how far the check still speaks for the bytes from a position on.
func (c checked) reach(position int64) int64 {
	if position < c.from || position >= c.to || meter.Now().Sub(c.at) > checkLifetime {
		return position
	}
	return c.to
}

// largeChunk lets a part of a chunk be verified without the rest, once all of it has been.
// A slow consumer of a large batch would otherwise have the whole batch read for each send.
type largeChunk struct {
	from, to int64
	// checksums has the running checksum at the start, and after each largePartBytes.
	checksums []uint32
}

const largePartBytes = int64(len(chunkBuffer{}))

// Verify returns once a range is in memory and has passed the index's checksums. Every read of
// what has been on a disk goes through it. With an error, it may say how far the range is sound.
func (sr *SegmentReader) Verify(from, to int64) (sound index.Entry, err error) {
	seg := sr.Segment
	if to = min(to, sr.Fresh); from >= to {
		return sound, nil
	}
	if seg.Remote {
		sound, err = sr.download(from, to)
		return sound, seg.Failed(err)
	}
	start := sr.checked.reach(from)
	if start >= to {
		return sound, nil
	}
	first, err := sr.chunkAt(start)
	last := first
	if err == nil && first.End.Position < to {
		last, err = sr.chunkAt(to - 1)
	}
	if err == nil {
		err = sr.warm(first.Start.Position, last.End.Position)
	}
	if err == nil {
		sound, err = sr.verifyChunkes(first, last.End.Position)
	}
	if err != nil {
		return sound, seg.Failed(err)
	}
	if start == from {
		sr.checked = checked{from: first.Start.Position, at: meter.Now(), inFile: sr.inFile}
	}
	sr.checked.to = min(last.End.Position, sr.Fresh)
	return sound, nil
}

func (sr *SegmentReader) verifyChunkes(chunk index.Chunk, to int64) (sound index.Entry, err error) {
	for err == nil {
		sound = chunk.Start
		if err = sr.verifyChunk(chunk); err != nil || chunk.End.Position >= to {
			break
		}
		chunk, err = sr.chunkAfter(chunk) // This holds no buffer, since it may wait for the index to be rebuilt.
	}
	return sound, err
}

func (sr *SegmentReader) verifyChunk(chunk index.Chunk) (err error) {
	buffer := takeChunkBuffer()
	defer buffer.free()
	var large *largeChunk
	if sr.rechecking && chunk.End.Position-chunk.Start.Position > recheckBytes {
		large = &largeChunk{from: chunk.Start.Position, to: chunk.End.Position, checksums: []uint32{0}}
	}
	var checksum uint32
	for position := chunk.Start.Position; position < chunk.End.Position; position += largePartBytes {
		if checksum, err = sr.extendOverPart(checksum, buffer, position, chunk.End.Position); err != nil {
			return err
		}
		if large != nil {
			large.checksums = append(large.checksums, checksum)
		}
	}
	if checksum != chunk.End.Checksum {
		return sr.Segment.Damaged(chunk.Start.Position)
	}
	sr.large = cmp.Or(large, sr.large)
	return nil
}

// extendOverPart adds to a checksum the largePartBytes at a position, or those before end.
func (sr *SegmentReader) extendOverPart(checksum uint32, buffer *chunkBuffer, position, end int64) (uint32, error) {
	part := buffer[:min(largePartBytes, end-position)]
	_, err := sr.Segment.ReadAt(part, position)
	return segment.Checksum(checksum, part), err
}

// verifyParts is Verify for a range within sr.large.
func (sr *SegmentReader) verifyParts(from, to int64) error {
	large := sr.large
	first, end := (from-large.from)/largePartBytes, (to-large.from+largePartBytes-1)/largePartBytes
	from, to = large.from+first*largePartBytes, min(large.from+end*largePartBytes, large.to)
	if err := sr.warm(from, to); err != nil {
		return sr.Segment.Failed(err)
	}
	buffer := takeChunkBuffer()
	defer buffer.free()
	for i := first; i < end; i++ {
		checksum, err := sr.extendOverPart(large.checksums[i], buffer, large.from+i*largePartBytes, to)
		if err != nil {
			return err
		}
		if checksum != large.checksums[i+1] {
			return sr.Segment.Damaged(large.from)
		}
	}
	sr.checked = checked{from: from, to: min(to, sr.Fresh), at: meter.Now(), inFile: sr.inFile}
	return nil
}

// verifyAgain verifies from..need, and goes on towards ahead unless that crosses an end of sr.large.
func (sr *SegmentReader) verifyAgain(from, need, ahead int64) error {
	if large := sr.large; large != nil && need <= large.to {
		if from >= large.from {
			return sr.verifyParts(from, min(ahead, large.to))
		}
		ahead = min(ahead, large.from)
	}
	_, err := sr.Verify(from, max(need, ahead))
	return err
}

// recheck precedes each use of local records. It verifies them again if their check is old, or if the kernel has
// dropped a page since. It returns how far they may be used: at least to need, and at most to want.
func (r *Records) recheck(from, need, want int64) (to int64, err error) {
	seg := r.segment
	inFile, fresh := seg.Tail.Resident()
	if from >= fresh {
		return want, nil
	}
	to = min(r.checked.reach(from), want)
	if to >= min(need, fresh) && inFile >= r.checked.inFile && cached(seg, from, min(to, inFile)) {
		return max(to, need), nil
	}
	sr := r.reader.Open(seg.LockedView())
	defer sr.Close()
	sr.rechecking, sr.large = true, r.large
	if err := sr.verifyAgain(from, need, max(need, min(from+recheckBytes, r.to))); err != nil {
		return 0, r.reader.dir.Refusal(err)
	}
	r.checked, r.large = sr.checked, sr.large
	return max(need, min(r.checked.to, want)), nil
}

// cached reports whether the page cache has a range of the segment's file.
func cached(seg *segment.Segment, from, to int64) bool {
	if from >= to {
		return true
	}
	file, err := seg.Log.Dir.Files.Open(seg.Name, 0)
	if err != nil {
		return false
	}
	defer file.Release()
	return file.Resident(from, to-from)
}
