package forward

import (
	"testing"
	"time"
)

func TestAFlushThatKeepsTimingOutGetsSmallerAndThenMoreTime(t *testing.T) {
	p := newPace()
	for range 20 {
		p.failed(true)
	}
	if p != (pace{minWindow, maxPatience}) {
		t.Errorf("after timeouts: %+v", p)
	}
	for range 20 {
		p.sent(p.window, time.Millisecond)
	}
	if p != (pace{maxWindow, minPatience}) {
		t.Errorf("after quick flushes: %+v", p)
	}
}
