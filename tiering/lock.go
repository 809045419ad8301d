package tiering

// chanMutex is a mutex that may be held across a request to the bucket. It is a channel because a goroutine that waits
// for a sync.Mutex stops the clock of testing/synctest, so a simulated slow request would never end.
type chanMutex chan struct{}

func newChanMutex() chanMutex { return make(chanMutex, 1) }

func (l chanMutex) Lock()   { l <- struct{}{} }
func (l chanMutex) Unlock() { <-l }
