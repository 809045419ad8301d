package tiering

// slowLock is a mutex that may be held while the bucket answers. It is a channel because a goroutine
// that waits for a sync.Mutex stops the clock of testing/synctest, so a slow request would never end there.
type slowLock chan struct{}

func newSlowLock() slowLock { return make(slowLock, 1) }

func (l slowLock) Lock()   { l <- struct{}{} }
func (l slowLock) Unlock() { <-l }
