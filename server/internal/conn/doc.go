// Package conn serves TCP connections for request-and-reply protocols, within the broker's memory limit. It knows
// nothing of a protocol's framing: a Handler reads its requests from a Conn, and writes the replies to it.
//
// A Handler runs only once its client has sent a byte, so a protocol that pushes messages has to extend this package.
//
// # Goroutines
//
// Each connection has one goroutine, which calls its Handler for one request after another. A reply that acknowledges
// a write is queued with ReplyAfter, and that goroutine reads on. The goroutine that completes the commit sends the
// reply. Any other reply is written with Send, after Drain has emptied the queue, so replies leave in order.
//
// # Memory
//
// A request that fits in the connection's own buffer takes no shared memory. Larger ones use three budgets, which all
// listeners share:
//
//   - Borrow and ReadRest take a buffer for the request's bytes from a pool (memory.go).
//   - Charge counts the memory that decoding and answering the request allocates.
//   - Reserve and Send count the replies that wait for their clients to read them (unsent.go).
//
// Everything that a request holds is released when ServeRequest returns.
//
// # Slow clients
//
// A slow client must not keep memory or a connection from others. The server closes a connection that stalls in a
// borrowed buffer while others wait (stalls.go), that leaves a large reply unread while that budget is spent, that
// does not log in within LoginLimit, or that is idle for MaxIdle. A full server makes room for a new connection by
// closing the oldest one that is stuck in a login or a request.
//
// # Locks
//
// Server.mu guards the set of connections. The reply queue, the TLS buffer and the list of unsent replies each have a
// lock of their own. Connections publish their progress in atomics, so that the server can watch them without one.
package conn
