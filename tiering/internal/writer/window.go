package writer

import "io"

const (
	chunkBytes = 512 << 10
	// windowChunks is enough chunks to hold the body of one request.
	windowChunks = 13
)

// window buffers the latest reads of an object's source. A request's body is read twice, for its checksum and to send
// it, in small reads. Storage drops the page cache behind a reader, so both passes would otherwise come from the disk.
type window struct {
	source io.ReaderAt
	size   int64
	chunks [windowChunks]struct {
		start int64
		data  []byte
	}
}

// over points the window at another source, and keeps its memory.
func (w *window) over(source io.ReaderAt, size int64) *window {
	w.source, w.size = source, size
	for i := range w.chunks {
		w.chunks[i].start = -1
	}
	return w
}

func (w *window) ReadAt(buf []byte, position int64) (n int, err error) {
	for n < len(buf) {
		at := position + int64(n)
		if at >= w.size {
			return n, io.EOF
		}
		chunk, start := &w.chunks[at/chunkBytes%windowChunks], at-at%chunkBytes
		size := int(min(chunkBytes, w.size-start))
		if chunk.start != start {
			if cap(chunk.data) < size {
				chunk.data = make([]byte, size)
			}
			chunk.start, chunk.data = -1, chunk.data[:size]
			if _, err := w.source.ReadAt(chunk.data, start); err != nil {
				return n, err
			}
			chunk.start = start
		}
		n += copy(buf[n:], chunk.data[at-start:])
	}
	return n, nil
}
