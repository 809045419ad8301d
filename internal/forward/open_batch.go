package forward

import (
	"slices"

	"skerry/protocol"
)

// An openBatch is a batch that is being taken record by record. A session keeps one from load to load
// if it is large, since reading it from its start each time would take the square of its size.
type openBatch struct {
	src    *source
	batch  protocol.Batch
	cursor *protocol.Cursor
	// The record that was read last, unless ended.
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

// keepOrClose ends the load if it keeps the batch, whose bytes the next read might overwrite.
func (s *session) keepOrClose(l *flush, b *openBatch) {
	if b.ended || max(b.cursor.Position(), int64(len(b.batch))) <= readBytes {
		b.cursor.Close()
		return
	}
	b.cursor.Detach()
	s.open, b.resumeAt, l.room = b, b.src.cursor.Offset, 0
}

// startAtOpenBatch gives the next turn to the source of the open batch, or closes that if the source has moved on.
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
