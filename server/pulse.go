package server

import (
	"sync/atomic"
)

// pulse holds what Alive needs.
type pulse struct {
	locks   []func()      // each takes and frees a lock that requests need
	awaited atomic.Uint64 // the commit that was awaited at the last call
}

// Alive reports whether the broker has been getting its work done since the last call, for
// a watchdog. It is false while one commit stays unfinished, and does not return while the
// broker is deadlocked. A broker that is idle, or refuses writes to a full disk, is alive.
func (b *Broker) Alive() bool {
	for _, take := range b.pulse.locks {
		take()
	}
	awaited := uint64(b.store.Awaited())
	return b.pulse.awaited.Swap(awaited) != awaited || awaited == 0
}
