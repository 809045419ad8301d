package keymap

import (
	"bytes"
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/base/disk/vfs"
)

// resume takes over the sound part of an earlier attempt's file, if that was for the same log in the same state.
func (m *Map) resume() error {
	f := &m.file
	handle, err := f.fs.Open(f.name, vfs.Write)
	if vfs.Lost(err) {
		return nil
	} else if err != nil {
		return err
	}
	f.handle = handle
	var at place
	var buffer []byte
	kind, payload, err := f.read(&at, &buffer)
	r := kbin.Reader{Src: payload}
	ours := kind == frameStart && r.Int8() == version && bytes.Equal(r.CompactBytes(), m.Identity)
	end := r.Varlong()
	for start := at; ours && end <= m.End && err == nil; {
		if kind, payload, err = f.read(&at, &buffer); err == nil && kind != frameBlock {
			if len(m.runs) == 0 {
				m.end = end
			}
			err = m.replay(kind, payload, start)
			start, f.committed = at, at
		}
	}
	if err != nil && !errors.Is(err, ErrDamaged) {
		return err
	}
	if len(m.runs) == 0 {
		return f.remove()
	}
	if err := f.rollBack(); err != nil || m.overflowed {
		return err
	}
	return m.refill()
}

func (m *Map) replay(kind frameKind, payload []byte, start place) error {
	r := kbin.Reader{Src: payload}
	if kind == frameNote {
		m.end, m.note = r.Varlong(), bytes.Clone(r.CompactBytes())
		return r.Complete()
	}
	m.added(&run{start: start, from: r.Varlong(), to: r.Varlong(), count: int(r.Varlong())})
	m.overflowed = r.Bool()
	return r.Complete()
}

// refill puts back into the table what was saved from it.
func (m *Map) refill() error {
	for _, r := range m.runs {
		c := m.file.cursor(r, new([]byte))
		for c.next() {
			if !m.table.put(c.key, c.offset) {
				m.overflowed = true
				m.table.reset()
				return nil
			}
		}
		if c.err != nil {
			return c.err
		}
	}
	return nil
}
