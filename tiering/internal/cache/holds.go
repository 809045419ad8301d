package cache

// Holds reports whether a range is small enough that Ready waits for all of it.
func (c *Cache) Holds(extents []Extent, at, need int64) bool {
	wanted, _ := c.needed(extents, at, need)
	for _, p := range wanted {
		need -= p.bytes()
	}
	return need <= 0
}
