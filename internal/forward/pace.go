package forward

import (
	"time"
)

const (
	minWindow, firstWindow, maxWindow = 16 << 10, 128 << 10, 2 << 20
	// flushTime is how long a flush should take: long beside a round trip, short beside a transaction's timeout.
	flushTime = 2 * time.Second
	// A transaction's timeout is twice the patience, and Kafka allows 15 minutes.
	minPatience, maxPatience = 30 * time.Second, 7 * time.Minute
)

// A pace fits the size of a flush, and the wait for it, to the link.
type pace struct {
	window   int // bytes of records in memory
	patience time.Duration
}

func newPace() pace { return pace{window: firstWindow, patience: minPatience} }

func (p *pace) sent(bytes int, took time.Duration) {
	switch {
	case took > 2*flushTime:
		p.window = max(p.window/2, minWindow)
	case took < flushTime && bytes >= p.window/2:
		p.window = min(2*p.window, maxWindow)
	}
	if took < minPatience/2 {
		p.patience = minPatience
	}
}

// failed makes the next try smaller, and once it cannot be, longer: one large record may need minutes.
func (p *pace) failed(timedOut bool) {
	if timedOut && p.window == minWindow {
		p.patience = min(2*p.patience, maxPatience)
	}
	p.window = max(p.window/4, minWindow)
}
