package server

import "time"

// StepClock sets the broker's clock forward or back.
func (b *Broker) StepClock(by time.Duration) { b.node.Store.Clock().Step(by) }
