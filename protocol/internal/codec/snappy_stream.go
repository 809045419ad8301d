package codec

import (
	"encoding/binary"
	"io"

	"github.com/klauspost/compress/snappy"
)

// A snappyStream decodes a raw block that is too large to be held whole, which no library does.
// A block is its plain length and then elements: literals, and copies of earlier output.
type snappyStream struct {
	src           []byte
	window        []byte // a ring of the latest output
	written, size int64
	// left is how many bytes of the current element remain. distance is 0 for a literal.
	left, distance int64
}

// snappyWindow checks a block, and returns the window that it needs. That is 64 KiB for most compressors.
func snappyWindow(block []byte) (int, error) {
	s, windowBytes := newSnappyStream(block, nil), int64(scratchBytes)
	for {
		if err := s.nextElement(); err != nil {
			return int(windowBytes), ignoreEOF(err)
		}
		if s.distance == 0 {
			s.src = s.src[s.left:]
		}
		s.written, windowBytes = s.written+s.left, max(windowBytes, s.distance)
	}
}

// newSnappyStream needs a window of the size that snappyWindow returns.
func newSnappyStream(block, window []byte) *snappyStream {
	size, n := binary.Uvarint(block)
	return &snappyStream{src: block[n:], window: window, size: int64(size)}
}

func (s *snappyStream) Read(p []byte) (n int, err error) {
	ring := int64(len(s.window))
	for n < len(p) {
		if s.left == 0 {
			if err := s.nextElement(); err != nil {
				return n, err
			}
		}
		at := s.written % ring
		out := s.window[at : at+min(s.left, ring-at, int64(len(p)-n))]
		if s.distance == 0 {
			s.src = s.src[copy(out, s.src):]
		} else {
			out = s.repeat(out, at)
		}
		n += copy(p[n:], out)
		s.written, s.left = s.written+int64(len(out)), s.left-int64(len(out))
	}
	return n, nil
}

// repeat fills the start of out, which is the window at a position, with earlier output.
func (s *snappyStream) repeat(out []byte, at int64) []byte {
	from := at - s.distance
	if from < 0 {
		return out[:copy(out, s.window[from+int64(len(s.window)):])]
	}
	for done := 0; done < len(out); { // a copy may overlap its own output
		done += copy(out[done:], s.window[from:at+int64(done)])
	}
	return out
}

func (s *snappyStream) nextElement() error {
	if len(s.src) == 0 {
		if s.written == s.size {
			return io.EOF
		}
		return snappy.ErrCorrupt
	}
	const literal, shortCopy, longestInTag = 0, 1, 60
	tag := int64(s.src[0])
	kind, length := tag&3, tag>>2+1
	width := [...]int64{max(length-longestInTag, 0), 1, 2, 4}[kind]
	if int64(len(s.src)) <= width {
		return snappy.ErrCorrupt
	}
	var field [4]byte
	copy(field[:], s.src[1:1+width])
	number := int64(binary.LittleEndian.Uint32(field[:]))
	s.src = s.src[1+width:]
	switch {
	case kind == literal && width > 0:
		length, number = number+1, 0
	case kind == shortCopy:
		length, number = 4+tag>>2&7, tag>>5<<8|number
	}
	if length > s.size-s.written || number > s.written ||
		kind == literal && length > int64(len(s.src)) || kind != literal && number == 0 {
		return snappy.ErrCorrupt
	}
	s.left, s.distance = length, number
	return nil
}
