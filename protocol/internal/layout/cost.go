package layout

import (
	"io"

	"skerry/protocol/internal/wire"
)

const (
	// slack covers the allocator's rounding, and builds in which append(nil, make(...)...) allocates twice.
	slack = 3
	// stringBytes is the header of a nullable string, and the smallest allocation for its text.
	stringBytes = 32
	// taggedBytes is charged for each byte of tagged fields. kmsg gives every structure
	// with an unknown tag a map, and a known tag may hold more structures. Clients send few tags.
	taggedBytes = 256
)

const errTooCostly = wire.LimitError("it has too many elements")

// Cost returns an upper bound of the heap that kmsg needs to decode body.
// It fails if that is over limit, or if body is malformed.
func (r *Request) Cost(body []byte, limit int) (int, error) {
	m := meter{left: limit}
	m.in.Reset(body)
	m.in.Flexible = r.flexible
	m.charge(slack, r.size)
	m.walk(&r.body)
	if err := m.in.Err(); err != nil {
		return 0, err
	}
	return limit - m.left, nil
}

type meter struct {
	in   wire.MessageReader
	left int
}

func (m *meter) charge(count, size int) {
	if int64(count)*int64(size) > int64(m.left) {
		m.in.Fail(errTooCostly)
		return
	}
	m.left -= count * size
}

func (m *meter) walk(s *shape) {
	switch s.kind {
	case fixed:
		m.in.Skip(s.size)
	case text:
		length := len(m.in.NullableString())
		m.charge(1, stringBytes+length+length/4)
	case opaque:
		m.in.Skip(max(m.in.Length(), 0))
	case array:
		count := max(m.in.Length(), 0)
		if count > m.in.Buffered() {
			m.in.Fail(io.ErrUnexpectedEOF)
		}
		m.charge(count, slack*s.size)
		for ; count > 0 && m.in.Err() == nil; count-- {
			m.walk(&s.parts[0])
		}
	case optional:
		if int8(m.in.Byte()) != -1 {
			m.charge(slack, s.size)
			m.walk(&s.parts[0])
		}
	case structure:
		for i := range s.parts {
			m.walk(&s.parts[i])
		}
		start := m.in.Position()
		if m.in.SkipTags() > 0 {
			m.charge(int(m.in.Position()-start), taggedBytes)
		}
	}
}
