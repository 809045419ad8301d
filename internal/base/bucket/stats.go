package bucket

import "sync/atomic"

// Op is a kind of request, as providers price them.
type Op int

const (
	OpPut Op = iota // OpPut includes every request that writes a large upload.
	OpGet
	OpList
	OpDelete
	ops
)

func (op Op) String() string { return [ops]string{"put", "get", "list", "delete"}[op] }

// Stats counts a bucket's traffic, with retries.
type Stats struct {
	Requests [ops]int64 // by Op
	Failures int64      // Failures counts failed attempts. "Not found" and "exists already" are not failures.
	// BytesSent and BytesReceived leave out headers.
	BytesSent, BytesReceived int64
}

// Counters is what an implementation counts its traffic in.
type Counters struct {
	Requests                 [ops]atomic.Int64
	Failures, Sent, Received atomic.Int64
}

// Stats returns the counts so far.
func (c *Counters) Stats() Stats {
	s := Stats{Failures: c.Failures.Load(), BytesSent: c.Sent.Load(), BytesReceived: c.Received.Load()}
	for op := range ops {
		s.Requests[op] = c.Requests[op].Load()
	}
	return s
}
