package storage

import "context"

// YieldTails gives so many bytes of the tails' memory back to the kernel, in place of what it was
// last told. It waits for records to be written out. A write that needs the memory takes it back.
func (s *Store) YieldTails(ctx context.Context, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pages, step := int(bytes/s.block), s.pool.Pages()/16
	// The flusher frees a step each round, and producers may take some of it.
	const rounds = 64
	for round := 0; !s.pool.SetAside(pages) && round < rounds && s.failure == nil && ctx.Err() == nil; round++ {
		s.changes.pagesWanted = max(s.changes.pagesWanted, step)
		s.wakeFlusher.send()
		s.hurryAndWait()
	}
}
