package upstream

import (
	"testing"
	"time"
)

func TestAFlushThatKeepsTimingOutGetsSmallerAndThenMoreTime(t *testing.T) {
	p := NewFlowControl()
	for range 20 {
		p.Failed(true)
	}
	if p != (FlowControl{minWindow, MaxTimeout}) {
		t.Errorf("after timeouts: %+v", p)
	}
	for range 20 {
		p.Sent(p.Window, time.Millisecond)
	}
	if p != (FlowControl{maxWindow, MinTimeout}) {
		t.Errorf("after quick flushes: %+v", p)
	}
}
