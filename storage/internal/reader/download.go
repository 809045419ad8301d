package reader

import (
	"errors"
	"fmt"
	"skerry/storage/internal/index"
	"skerry/storage/internal/segment"
	"slices"
	"sync"
)

const (
	// A fetch takes up to maxDownloadBytes of a partition, and all that are being sent take up to maxHeldBytes.
	maxDownloadBytes = 2 << 20
	maxHeldBytes     = 8 << 20
)

// downloadAllowance is how much a fetch may download now. At 0, it still gets its first batch.
func (r *Reader) downloadAllowance() int64 {
	return min(max(maxHeldBytes-r.downloadedBytes.Load(), 0), maxDownloadBytes)
}

// download is whole chunks of a remote segment that have passed their checksums.
type download struct {
	origin int64
	data   []byte
}

// downloads keeps buffers of roughBytes and more for reuse. A smaller download would waste their room.
var downloads = sync.Pool{New: func() any { return new(download) }}

func newDownload(from, to int64) *download {
	size := int(to - from)
	if size < roughBytes {
		return &download{from, make([]byte, size)}
	}
	d := downloads.Get().(*download)
	if cap(d.data) < size {
		d.data = make([]byte, size+size/8)
	}
	d.origin, d.data = from, d.data[:size]
	return d
}

func (d *download) from(position int64) []byte { return d.data[position-d.origin:] }

func (d *download) free() {
	if d != nil && cap(d.data) >= roughBytes {
		downloads.Put(d)
	}
}

// download is Verify for a remote segment.
func (sr *SegmentReader) download(from, to int64) (sound index.Entry, err error) {
	if d := sr.held; d != nil && d.origin <= from && to <= d.origin+int64(len(d.data)) {
		return sound, nil
	}
	chunk, err := sr.chunkAt(from)
	chunks := []index.Chunk{chunk}
	for err == nil && chunk.End.Position < to {
		chunk, err = sr.chunkAfter(chunk)
		chunks = append(chunks, chunk)
	}
	if err != nil {
		return sound, err
	}
	sr.held.free()
	sr.held = newDownload(chunks[0].Start.Position, chunk.End.Position)
	file := sr.remote
	file.Stream = segment.DataStream
	if _, err := file.ReadAt(sr.held.data, sr.held.origin); err != nil {
		sr.held.data = sr.held.data[:0]
		return sr.downloadBefore(chunks, err)
	}
	for _, chunk := range chunks {
		at, size := chunk.Start.Position, chunk.End.Position-chunk.Start.Position
		if segment.Checksum(0, sr.held.from(at)[:size]) != chunk.End.Checksum {
			sr.held.data = sr.held.data[:at-sr.held.origin]
			return chunk.Start, file.Distrust(at, size,
				fmt.Errorf("the records from offset %d on fail their checksum", chunk.Start.Offset))
		}
	}
	return sound, nil
}

// downloadBefore follows a failed download. If that met a hole, it gets the chunks before it.
func (sr *SegmentReader) downloadBefore(chunks []index.Chunk, failure error) (sound index.Entry, err error) {
	var missing segment.MissingError
	if !errors.As(failure, &missing) {
		return sound, failure
	}
	first := slices.IndexFunc(chunks, func(chunk index.Chunk) bool { return chunk.End.Position > missing.Position })
	if first <= 0 {
		return sound, failure
	}
	if sound, err = sr.download(chunks[0].Start.Position, chunks[first].Start.Position); err != nil {
		return sound, err
	}
	return chunks[first].Start, failure
}

// Download fills buf with verified bytes of a remote segment. Unlike Verify, it makes the segment no suspect.
func (sr *SegmentReader) Download(buf []byte, position int64) error {
	_, err := sr.download(position, position+int64(len(buf)))
	if err == nil {
		copy(buf, sr.held.from(position))
	}
	return err
}
