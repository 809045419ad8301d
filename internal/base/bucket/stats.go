package bucket

import "sync/atomic"

// Op is a kind of request, as providers price them.
type Op int

const (
	OpPut Op = iota // also each step of a large upload
	OpGet
	OpList
	OpDelete
	ops
)

func (op Op) String() string { return [ops]string{"put", "get", "list", "delete"}[op] }

// Stats counts a bucket's traffic, with retries.
type Stats struct {
	Requests [ops]int64 // by Op
	Failures int64      // attempts that failed, not counting an answer of absent or present
	// BytesSent and BytesReceived leave out headers.
	BytesSent, BytesReceived int64
}

type counters struct {
	requests                 [ops]atomic.Int64
	failures, sent, received atomic.Int64
	sawVersion               atomic.Bool // an answer named a version of an object
}

// Stats returns the counts so far.
func (c *counters) Stats() Stats {
	s := Stats{Failures: c.failures.Load(), BytesSent: c.sent.Load(), BytesReceived: c.received.Load()}
	for op := range ops {
		s.Requests[op] = c.requests[op].Load()
	}
	return s
}
