package forward

import (
	"slices"

	"skerry/protocol"
)

// An openBatch is a stored batch that is being read record by record. A session keeps a large one open from flush to
// flush, because reading it from its start each time would take quadratic time.
type openBatch struct {
	src    *source
	batch  protocol.Batch
	cursor *protocol.Cursor
	// record is the one that was read last. It is not valid once ended is set.
	record       protocol.Record
	whole, ended bool
	resumeAt     int64 // where the source's cursor was left
}

func openAt(src *source, batch protocol.Batch, maxBytes int) (*openBatch, error) {
	cursor, err := batch.Cursor()
	if err != nil {
		return nil, err
	}
	b := &openBatch{src: src, batch: batch, cursor: cursor}
	b.advance(maxBytes)
	return b, nil
}

func (b *openBatch) advance(maxBytes int) {
	var ok bool
	b.record, b.whole, ok = b.cursor.Next(maxBytes)
	b.ended = !ok
}

// keepOrClose keeps a large batch open for the next flush, and closes any other. Keeping it ends the current flush,
// because the next read could overwrite the batch's bytes.
func (s *session) keepOrClose(l *flush, b *openBatch) {
	if b.ended || max(b.cursor.Position(), int64(len(b.batch))) <= readBytes {
		b.cursor.Close()
		return
	}
	b.cursor.Detach()
	s.open, b.resumeAt, l.room = b, b.src.cursor.Offset, 0
}

// startAtOpenBatch makes the open batch's source the next to be read. It closes the batch if that source's cursor has
// moved, or the source is no longer ready.
func (s *session) startAtOpenBatch() {
	if s.open == nil {
		return
	}
	src := s.open.src
	i := slices.Index(s.ready, src)
	moved := src.cursor.Offset != s.open.resumeAt || src.cursor.Offset < src.log.Bounds().Start
	if i < 0 || moved || !src.topic.retryAt.IsZero() {
		s.closeBatch()
		return
	}
	s.lastRead = i - 1
}

func (s *session) closeBatch() {
	if s.open != nil {
		s.open.cursor.Close()
		s.open = nil
	}
}
