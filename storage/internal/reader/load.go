package reader

import (
	"skerry/internal/base/disk/vfs"
	"skerry/storage/internal/segment"
	"sync"
	"sync/atomic"
	"time"
)

const (
	loadBytes       = 512 << 10
	concurrentLoads = 4
	// The store counts as taking writes for this long after a load saw a commit.
	liveInterval = 100 * time.Millisecond
	maxPause     = 10 * time.Millisecond
)

// load brings a range into the page cache. If it fails, the reader's own check meets the error.
type load struct {
	from, to    int64
	cold        bool // The range was not cached, so it is dropped behind the reader.
	replay      bool // The reader has come a long way.
	kernelAhead bool // The kernel may read on past the range.
	done        chan struct{}
}

func finished(ld *load) *load {
	ld.done = make(chan struct{})
	close(ld.done)
	return ld
}

// loader bounds what loads take from memory, and from the disk's time.
type loader struct {
	commits Commits
	slots   chan struct{}
	buffers sync.Pool

	// While the store takes writes, replays run one load at a time and pause for
	// as long as they worked. A full queue of reads would make every commit wait.
	oneAtATime sync.Mutex
	lastSeq    atomic.Uint64
	liveUntil  atomic.Pointer[time.Time]
}

func (l *loader) init(commits Commits) {
	l.commits = commits
	l.slots = make(chan struct{}, concurrentLoads)
	l.buffers.New = func() any { return new([loadBytes]byte) }
	l.liveUntil.Store(new(time.Time))
}

// live reports whether the store is taking writes.
func (l *loader) live() bool {
	if seq := uint64(l.commits.Durable()); l.lastSeq.Swap(seq) != seq {
		l.liveUntil.Store(new(time.Now().Add(liveInterval)))
	}
	return time.Now().Before(*l.liveUntil.Load())
}

func (l *loader) run(ld *load, seg *segment.Segment) {
	var mode vfs.Mode
	if ld.replay && l.live() {
		l.oneAtATime.Lock()
		defer func(began time.Time) {
			time.AfterFunc(min(time.Since(began), maxPause), l.oneAtATime.Unlock)
		}(time.Now())
	} else if ld.kernelAhead {
		mode = vfs.Sequential
	}
	l.slots <- struct{}{}
	buffer := l.buffers.Get().(*[loadBytes]byte)
	_ = readThroughRing(seg, buffer[:ld.to-ld.from], ld.from, mode)
	l.buffers.Put(buffer)
	<-l.slots
	close(ld.done)
}

// readThroughRing reads the segment's file without holding a thread while the disk works.
func readThroughRing(seg *segment.Segment, buf []byte, position int64, mode vfs.Mode) error {
	dir := seg.Log.Dir
	file, err := dir.Files.Open(seg.Name, mode)
	if err != nil {
		return err
	}
	defer file.Release()
	return vfs.Do(dir.FS, &vfs.Op{Kind: vfs.OpRead, File: file.File, Offset: position, Buffers: [][]byte{buf}})
}
