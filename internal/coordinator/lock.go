package coordinator

import (
	"sync"

	"skerry/storage"
)

// A Lock guards state whose changes are stored before they are applied. Storage may wait for the disk before it
// accepts a change, so the mutex is released for that write. Other changes wait until the write has been applied,
// since they must be decided after it. Heartbeats and monitoring need no disk, and use LockDuringWrite to go on.
//
// The zero Lock is ready for use.
type Lock struct {
	mu      sync.Mutex
	writing bool
	written sync.Cond
}

// Lock takes the lock once no write is in progress.
func (l *Lock) Lock() {
	l.mu.Lock()
	for l.writing {
		l.written.Wait()
	}
}

// LockDuringWrite takes the lock even if a write is in progress.
// If one is, the caller must change nothing that the write was decided on.
func (l *Lock) LockDuringWrite() { l.mu.Lock() }

// Unlock undoes Lock or LockDuringWrite.
func (l *Lock) Unlock() { l.mu.Unlock() }

// Writing reports whether a write is in progress. It needs the lock.
func (l *Lock) Writing() bool { return l.writing }

// BeginWrite releases the lock to the callers of LockDuringWrite. No other write may be in progress.
func (l *Lock) BeginWrite() {
	if l.written.L == nil {
		l.written.L = &l.mu
	}
	l.writing = true
	l.mu.Unlock()
}

// EndWrite takes the lock back, before any caller of Lock gets it.
func (l *Lock) EndWrite() {
	l.mu.Lock()
	l.writing = false
	l.written.Broadcast()
}

// Write applies a change through a shell, between BeginWrite and EndWrite.
func (l *Lock) Write(shell *Shell, change *storage.Change) (storage.Seq, error) {
	l.BeginWrite()
	defer l.EndWrite()
	return shell.Apply(change)
}
