package storage

import "skerry/internal/base/memory"

// Usage returns how many restores' worth of ids the site has used, and how many producers cannot give way.
// It is a seam of the broker's.
func (s *Store) Usage() []memory.Usage {
	if s.IsMirror() {
		return nil
	}
	boot := int(s.ids.last.Load() >> idBits)
	s.mu.Lock()
	defer s.mu.Unlock()
	return []memory.Usage{
		{Kind: memory.Restores, Held: boot / unseenBoots, Limit: MirrorBoot/unseenBoots - 2},
		s.producers.usage(s.logs, staleAfter(s, s.Clock().Now(), crowdedExpiry)),
	}
}
