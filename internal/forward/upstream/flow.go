package upstream

import (
	"time"
)

const (
	minWindow, firstWindow, maxWindow = 16 << 10, 128 << 10, 2 << 20
	// flushTime is how long a flush should take: long beside a round trip, short beside a transaction's timeout.
	flushTime = 2 * time.Second
	// A transaction's timeout is twice the timeout of a flush, and Kafka allows 15 minutes.
	MinTimeout, MaxTimeout = 30 * time.Second, 7 * time.Minute
)

// A FlowControl fits the size of a flush, and the wait for it, to the link.
type FlowControl struct {
	Window  int // bytes of records in memory
	Timeout time.Duration
}

// NewFlowControl returns the values for a link of unknown speed.
func NewFlowControl() FlowControl { return FlowControl{Window: firstWindow, Timeout: MinTimeout} }

// Sent adapts the window to how long a flush took.
func (p *FlowControl) Sent(bytes int, took time.Duration) {
	switch {
	case took > 2*flushTime:
		p.Window = max(p.Window/2, minWindow)
	case took < flushTime && bytes >= p.Window/2:
		p.Window = min(2*p.Window, maxWindow)
	}
	if took < MinTimeout/2 {
		p.Timeout = MinTimeout
	}
}

// Failed makes the next try smaller, and once it cannot be, longer: one large record may need minutes.
func (p *FlowControl) Failed(timedOut bool) {
	if timedOut && p.Window == minWindow {
		p.Timeout = min(2*p.Timeout, MaxTimeout)
	}
	p.Window = max(p.Window/4, minWindow)
}
