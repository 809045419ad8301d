package storage

import "skerry/internal/memory"

// Usage returns how many restores' worth of ids the site has used. It is a seam of the broker's.
func (s *Store) Usage() []memory.Usage {
	if s.IsMirror() {
		return nil
	}
	boot := int(s.ids.last.Load() >> idBits)
	return []memory.Usage{{Kind: memory.Restores, Held: boot / unseenBoots, Limit: MirrorBoot/unseenBoots - 2}}
}
