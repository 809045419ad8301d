package storage

import (
	"sync"
	"sync/atomic"
	"time"

	"skerry/internal/vfs"
	"skerry/storage/internal/index"
)

const (
	loadBytes       = 512 << 10
	concurrentLoads = 4
	// The store counts as taking writes for this long after a load saw a commit.
	liveInterval = 100 * time.Millisecond
	maxRest      = 10 * time.Millisecond
)

// load brings whole stretches into the page cache, and verifies them.
type load struct {
	from, to    int64
	stretches   []index.Stretch
	cold        bool // we brought it in, so we drop it
	replay      bool // its reader has come a long way
	kernelAhead bool // the kernel may read on past it
	done        chan struct{}
	sound       index.Entry // with err: the end of the last stretch that passed
	err         error
}

func finished(ld *load) *load {
	ld.done = make(chan struct{})
	close(ld.done)
	return ld
}

// planLoad takes the stretches from a position up to goal, or one buffer's worth.
func (r *reader) planLoad(from, goal int64) (*load, error) {
	st, err := r.stretchAt(from)
	ld := &load{from: st.Start.Position}
	for err == nil && (len(ld.stretches) == 0 || st.End.Position-ld.from <= loadBytes) {
		if ld.stretches, ld.to = append(ld.stretches, st), st.End.Position; ld.to >= goal {
			break
		}
		st, err = r.stretchAfter(st)
	}
	return ld, err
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
	ld.err = seg.failed(ld.verify(seg, buffer[:], mode)) // even if no reader comes this far, as the pages are now cached
	l.buffers.Put(buffer)
	<-l.slots
	close(ld.done)
}

func (ld *load) verify(seg *segment, buffer []byte, mode vfs.Mode) error {
	var unread []byte
	for _, st := range ld.stretches {
		ld.sound = st.Start
		var checksum uint32
		for position := st.Start.Position; position < st.End.Position; {
			if len(unread) == 0 {
				unread = buffer[:min(loadBytes, ld.to-position)]
				if err := seg.readThroughRing(unread, position, mode); err != nil {
					return err
				}
			}
			n := min(int64(len(unread)), st.End.Position-position)
			checksum = extendChecksum(checksum, unread[:n])
			position, unread = position+n, unread[n:]
		}
		if checksum != st.End.Checksum {
			return seg.damaged(st.Start.Position)
		}
	}
	return nil
}

// readThroughRing is ReadAt without holding a thread while the disk works.
func (seg *segment) readThroughRing(buf []byte, position int64, mode vfs.Mode) error {
	s := seg.log.store
	inFile := seg.copyResident(buf, position)
	if inFile == 0 {
		return nil
	}
	file, err := s.files.Open(seg.name, mode)
	if err != nil {
		return err
	}
	defer file.Release()
	return vfs.Do(s.fs, &vfs.Op{Kind: vfs.OpRead, File: file.File, Offset: position, Buffers: [][]byte{buf[:inFile]}})
}
