package storage

import (
	"sync"
	"sync/atomic"
	"time"

	"skerry/internal/base/disk/vfs"
)

const (
	loadBytes       = 512 << 10
	concurrentLoads = 4
	// The store counts as taking writes for this long after a load saw a commit.
	liveInterval = 100 * time.Millisecond
	maxRest      = 10 * time.Millisecond
)

// load brings a range into the page cache. If it fails, the reader's own check meets the error.
type load struct {
	from, to    int64
	cold        bool // we brought it in, so we drop it
	replay      bool // its reader has come a long way
	kernelAhead bool // the kernel may read on past it
	done        chan struct{}
}

func finished(ld *load) *load {
	ld.done = make(chan struct{})
	close(ld.done)
	return ld
}

// loader bounds what loads take from memory, and from the disk's time.
type loader struct {
	slots   chan struct{}
	buffers sync.Pool

	// While the store takes writes, replays load one piece at a time and rest for
	// as long as they worked. A full queue of reads would make every commit wait.
	turn      sync.Mutex
	lastSeq   atomic.Uint64
	liveUntil atomic.Pointer[time.Time]
}

func (l *loader) init() {
	l.slots = make(chan struct{}, concurrentLoads)
	l.buffers.New = func() any { return new([loadBytes]byte) }
	l.liveUntil.Store(new(time.Time))
}

func (l *loader) live(s *Store) bool {
	if seq := uint64(s.Durable()); l.lastSeq.Swap(seq) != seq {
		l.liveUntil.Store(new(time.Now().Add(liveInterval)))
	}
	return time.Now().Before(*l.liveUntil.Load())
}

func (l *loader) run(ld *load, seg *segment) {
	var mode vfs.Mode
	if ld.replay && l.live(seg.log.store) {
		l.turn.Lock()
		defer func(began time.Time) { time.AfterFunc(min(time.Since(began), maxRest), l.turn.Unlock) }(time.Now())
	} else if ld.kernelAhead {
		mode = vfs.Sequential
	}
	l.slots <- struct{}{}
	buffer := l.buffers.Get().(*[loadBytes]byte)
	_ = seg.readThroughRing(buffer[:ld.to-ld.from], ld.from, mode)
	l.buffers.Put(buffer)
	<-l.slots
	close(ld.done)
}

// readThroughRing reads the segment's file without holding a thread while the disk works.
func (seg *segment) readThroughRing(buf []byte, position int64, mode vfs.Mode) error {
	s := seg.log.store
	file, err := s.files.Open(seg.name, mode)
	if err != nil {
		return err
	}
	defer file.Release()
	return vfs.Do(s.fs, &vfs.Op{Kind: vfs.OpRead, File: file.File, Offset: position, Buffers: [][]byte{buf}})
}
