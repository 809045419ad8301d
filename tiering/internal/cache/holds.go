package cache

// Holds reports whether a need is small enough that Ready waits for all of it.
func (c *Cache) Holds(run []Extent, at, need int64) bool {
	wanted, _ := c.needed(run, at, need)
	for _, p := range wanted {
		need -= p.bytes()
	}
	return need <= 0
}
