package share

// Ping returns once no request holds the coordinator.
func (c *Coordinator) Ping() {
	c.mu.Lock()
	defer c.mu.Unlock()
}
