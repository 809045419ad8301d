package conn

// Abort closes the connection, whatever it is doing. Unlike the other methods, any goroutine may call it.
func (c *Conn) Abort() { c.abort() }
