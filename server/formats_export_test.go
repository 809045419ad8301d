package server

import "skerry/internal/clock"

// Clock is the broker's.
func (b *Broker) Clock() *clock.Clock { return b.store.Clock() }

// ListenerAddr is the address of a listener, by its place in the configuration.
func (b *Broker) ListenerAddr(i int) string { return b.ports.kafka[i].socket.Addr().String() }
