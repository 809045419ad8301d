// Package longlist builds a response that may be larger than the broker's memory.
//
// A frame begins with its size, so all of it must be known before any is sent. Such a response is one list of
// similar entries, so it is encoded a few entries at a time and kept compressed until it leaves.
package longlist

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"

	"github.com/klauspost/compress/flate"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

const (
	// plainBytes is the size up to which entries are not worth compressing.
	plainBytes = 512 << 10
	chunkBytes = 64 << 10
)

var errUnencodable = errors.New("the response cannot be encoded in its version")

// Limits are where a List is full.
type Limits struct{ Memory, Encoded int }

// A List is a response whose last field is a list. The embedded response has that list empty.
type List struct {
	kmsg.Response
	limits Limits

	count, encoded int
	// before and after are the lengths of what surrounds the list in the body of a part.
	before, after int
	plain         []byte
	compressor    *flate.Writer
	compressed    chunks
	scratch       []byte
	err           error
}

// New starts a list. The empty response must have its version set.
func New(empty kmsg.Response, limits Limits) *List {
	l := &List{Response: empty, limits: limits}
	if empty.IsFlexible() {
		l.after = 1 // no tagged fields
	}
	bare := kmsg.ResponseForKey(empty.Key())
	bare.SetVersion(empty.GetVersion())
	l.before = len(bare.AppendTo(nil)) - len(l.appendCount(nil, 0)) - l.after
	return l
}

func (l *List) appendCount(to []byte, count int) []byte {
	if l.IsFlexible() {
		return kbin.AppendCompactArrayLen(to, count)
	}
	return kbin.AppendArrayLen(to, count)
}

// Add takes the entries of a response that has count of them, and nothing else.
func (l *List) Add(part kmsg.Response, count int) {
	part.SetVersion(l.GetVersion())
	start := l.before + len(l.appendCount(l.scratch[:0], count))
	l.scratch = part.AppendTo(l.scratch[:0])
	if l.scratch == nil {
		l.err = errUnencodable
		return
	}
	entries := l.scratch[start : len(l.scratch)-l.after]
	l.count, l.encoded = l.count+count, l.encoded+len(entries)
	if l.compressor == nil && l.encoded <= plainBytes {
		l.plain = append(l.plain, entries...)
		return
	}
	if l.compressor == nil {
		l.compressor, _ = flate.NewWriter(&l.compressed, flate.BestSpeed) // It fails only for a bad level.
	}
	_, _ = l.compressor.Write(entries) // Writing to memory cannot fail.
}

// Memory is what the entries take until they have been sent.
func (l *List) Memory() int { return len(l.plain) + len(l.compressed)*chunkBytes }

// Full reports whether a limit has been reached. It is up to the caller to add only refusals from then on.
func (l *List) Full() bool { return l.Memory() >= l.limits.Memory || l.encoded >= l.limits.Encoded }

// Frame ends the list, and returns the whole frame. The reader lets go of each part that it has passed.
func (l *List) Frame(correlationID int32) (io.Reader, error) {
	envelope := protocol.AppendResponse(nil, correlationID, l.Response)
	if l.err != nil || envelope == nil {
		return nil, errUnencodable
	}
	end := len(envelope) - l.after
	head := l.appendCount(slices.Clone(envelope[:end-len(l.appendCount(nil, 0))]), l.count)
	binary.BigEndian.PutUint32(head, uint32(len(head)-4+l.encoded+l.after))
	parts := []io.Reader{bytes.NewReader(head), bytes.NewReader(l.plain)}
	if l.compressor != nil {
		_ = l.compressor.Close()
		compressed := net.Buffers(l.compressed)
		parts = append(parts, flate.NewReader(&compressed))
	}
	l.compressor, l.scratch = nil, nil
	return io.MultiReader(append(parts, bytes.NewReader(envelope[end:]))...), nil
}

// chunks is a buffer that grows without copying, since a copy would need twice the memory.
type chunks [][]byte

func (p *chunks) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		if len(*p) == 0 || len((*p)[len(*p)-1]) == chunkBytes {
			*p = append(*p, make([]byte, 0, chunkBytes))
		}
		last := &(*p)[len(*p)-1]
		n := min(len(rest), chunkBytes-len(*last))
		*last, rest = append(*last, rest[:n]...), rest[n:]
	}
	return len(data), nil
}
