package storage

import (
	"sync"

	"skerry/protocol"
	"skerry/storage/internal/index"
)

// maxWalks is how many readers may have a stretch in memory at once. On a slow disk, every consumer might.
const maxWalks = 32

type stretchBuffer [index.StretchBytes + protocol.BatchHeaderSize]byte

var (
	walks          = make(chan struct{}, maxWalks)
	stretchBuffers = sync.Pool{New: func() any { return new(stretchBuffer) }}
)

// beginWalk may wait, so it is not for a caller with the lock.
func beginWalk() *stretchBuffer {
	walks <- struct{}{}
	return stretchBuffers.Get().(*stretchBuffer)
}

func (b *stretchBuffer) endWalk() {
	stretchBuffers.Put(b)
	<-walks
}
