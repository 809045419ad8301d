package storage

import (
	"slices"
	"sync"
	"time"

	"skerry/internal/vfs"
	"skerry/storage/internal/index"
)

const (
	loadBytes       = 512 << 10
	concurrentLoads = 8
	// A catch-up reads up to aheadBytes past its reader, and all of them together up to totalAheadBytes.
	aheadBytes      = 4 << 20
	totalAheadBytes = 64 << 20
	maxCatchUps     = 4096
	catchUpIdle     = 5 * time.Second
)

// readAhead serves reads of what is not in the page cache. It brings that in
// through the ring and verifies it, so that sendfile neither blocks nor passes on
// damage. It drops those pages behind the reader, so that a replay of old data
// evicts neither other readers' pages nor a neighbour program's.
type readAhead struct {
	slots   chan struct{}
	buffers sync.Pool

	mu       sync.Mutex
	catchUps map[*segment][]*catchUp
	count    int
}

// catchUp follows one reader through a segment, which it retains.
type catchUp struct {
	segment *segment
	// The range of the loads, and when they were last used, are guarded by readAhead.mu.
	from, to int64
	used     time.Time

	mu    sync.Mutex
	began int64
	loads []*load
	ended bool
}

// load is a run of whole stretches.
type load struct {
	from, to int64
	cold     bool // we brought it in, so we drop it
	done     chan struct{}
	sound    index.Entry // with err: the end of the last stretch that passed
	err      error
}

func (ra *readAhead) init() {
	ra.slots = make(chan struct{}, concurrentLoads)
	ra.buffers.New = func() any { return new([loadBytes]byte) }
	ra.catchUps = map[*segment][]*catchUp{}
}

// warm returns once the range is in memory. With an error, it may say how far the range is sound.
func (r *reader) warm(from, to int64) (sound index.Entry, err error) {
	seg := r.segment
	s := seg.log.store
	if to = min(to, r.inFile); from >= to {
		return sound, nil
	}
	file, err := s.files.Open(seg.name, 0)
	if err != nil {
		return sound, err
	}
	defer file.Release()
	for {
		c, share := s.readAhead.find(seg, from)
		if c == nil {
			if file.Resident(from, to-from) {
				return sound, nil
			}
			c = s.readAhead.begin(seg, from)
		}
		if c.mu.Lock(); !c.ended {
			sound, err = c.advance(r, file, from, to, share)
			c.mu.Unlock()
			if err != nil {
				s.readAhead.endIf(func(other *catchUp) bool { return other == c })
			}
			return sound, err
		}
		c.mu.Unlock()
	}
}

func (ra *readAhead) find(seg *segment, position int64) (c *catchUp, share int64) {
	ra.mu.Lock()
	defer ra.mu.Unlock()
	for _, c := range ra.catchUps[seg] {
		if c.from <= position && position <= c.to {
			c.used = time.Now()
			return c, min(aheadBytes, totalAheadBytes/int64(ra.count))
		}
	}
	return nil, 0
}

func (ra *readAhead) begin(seg *segment, position int64) *catchUp {
	s := seg.log.store
	s.mu.Lock()
	seg.retain()
	s.mu.Unlock()
	c := &catchUp{segment: seg, from: position, to: position, began: position, used: time.Now()}
	ra.mu.Lock()
	ra.catchUps[seg] = append(ra.catchUps[seg], c)
	ra.count++
	crowded := ra.count > maxCatchUps
	ra.mu.Unlock()
	if crowded {
		ra.endIf(func(other *catchUp) bool { return other != c && ra.count > maxCatchUps*3/4 })
	}
	return c
}

func (ra *readAhead) endIdle() {
	ra.endIf(func(c *catchUp) bool { return time.Since(c.used) > catchUpIdle })
}

func (ra *readAhead) endIf(match func(*catchUp) bool) {
	var ending []*catchUp
	ra.mu.Lock()
	for seg, list := range ra.catchUps {
		ra.catchUps[seg] = slices.DeleteFunc(list, func(c *catchUp) bool {
			if !match(c) {
				return false
			}
			ending = append(ending, c)
			ra.count--
			return true
		})
		if len(ra.catchUps[seg]) == 0 {
			delete(ra.catchUps, seg)
		}
	}
	ra.mu.Unlock()
	for _, c := range ending {
		c.end()
	}
}

func (c *catchUp) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ld := range c.loads {
		<-ld.done
	}
	if file, err := c.segment.log.store.files.Open(c.segment.name, 0); err == nil {
		c.dropBefore(file, c.segment.log.store.block, 1<<62)
		file.Release()
	}
	c.ended = true
	c.segment.releaseUnlocked()
}

// advance moves on to a read of from..to, and waits for the loads that hold it.
func (c *catchUp) advance(r *reader, file vfs.File, from, to, share int64) (sound index.Entry, err error) {
	s := c.segment.log.store
	// The reader has asked for more, so what went before has been sent.
	c.dropBefore(file, s.block, from)
	// Read-ahead grows with the distance covered, so that a lone read costs no more than itself.
	goal := min(to+min(from-c.began, share), r.inFile)
	next := from
	if n := len(c.loads); n > 0 {
		next = c.loads[n-1].to
	}
	for next < goal {
		ld, err := r.startLoad(file, next, max(goal, min(goal+min(from-c.began, loadBytes), r.inFile)))
		if err != nil {
			return sound, err
		}
		c.loads, next = append(c.loads, ld), ld.to
	}
	s.readAhead.mu.Lock()
	c.from, c.to = c.loads[0].from, next
	s.readAhead.mu.Unlock()

	for _, ld := range c.loads {
		if ld.from >= to {
			break
		}
		if <-ld.done; ld.err != nil && ld.sound.Position < to {
			return ld.sound, ld.err
		}
	}
	return sound, nil
}

func (c *catchUp) dropBefore(file vfs.File, block, position int64) {
	for len(c.loads) > 0 && c.loads[0].to <= position {
		ld := c.loads[0]
		if <-ld.done; ld.cold {
			start := ld.from &^ (block - 1)
			file.Evict(start, ld.to-start)
		}
		c.loads = c.loads[1:]
	}
}

// startLoad starts on the stretches from a position, up to goal or one buffer's worth.
func (r *reader) startLoad(file vfs.File, from, goal int64) (*load, error) {
	st, err := r.lookUp(func() (index.Stretch, error) { return r.index.ByPosition(from) })
	stretches := []index.Stretch{st}
	for err == nil && st.End.Position < goal {
		if st, err = r.lookUp(func() (index.Stretch, error) { return r.index.Next(stretches[len(stretches)-1]) }); st.End.Position-stretches[0].Start.Position > loadBytes {
			break
		}
		stretches = append(stretches, st)
	}
	if err != nil {
		return nil, err
	}
	ld := &load{from: stretches[0].Start.Position, to: stretches[len(stretches)-1].End.Position, done: make(chan struct{})}
	if ld.cold = !file.Resident(ld.from, min(ld.to, r.inFile)-ld.from); ld.cold {
		go ld.run(r.segment, stretches)
	} else {
		close(ld.done)
	}
	return ld, nil
}

func (ld *load) run(seg *segment, stretches []index.Stretch) {
	defer close(ld.done)
	s := seg.log.store
	s.readAhead.slots <- struct{}{}
	defer func() { <-s.readAhead.slots }()
	buffer := s.readAhead.buffers.Get().(*[loadBytes]byte)
	defer s.readAhead.buffers.Put(buffer)

	var unread []byte
	for _, st := range stretches {
		ld.sound = st.Start
		var checksum uint32
		for position := st.Start.Position; position < st.End.Position; {
			if len(unread) == 0 {
				unread = buffer[:min(loadBytes, ld.to-position)]
				if ld.err = seg.readThroughRing(unread, position); ld.err != nil {
					return
				}
			}
			n := min(int64(len(unread)), st.End.Position-position)
			checksum = extendChecksum(checksum, unread[:n])
			position, unread = position+n, unread[n:]
		}
		if checksum != st.End.Checksum {
			ld.err = seg.damaged(st.Start.Position)
			return
		}
	}
}

// readThroughRing is ReadAt without holding a thread while the disk works.
func (seg *segment) readThroughRing(buf []byte, position int64) error {
	s := seg.log.store
	inFile := seg.copyResident(buf, position)
	if inFile == 0 {
		return nil
	}
	file, err := s.files.Open(seg.name, 0)
	if err != nil {
		return err
	}
	defer file.Release()
	return vfs.Do(s.fs, &vfs.Op{Kind: vfs.OpRead, File: file.File, Offset: position, Buffers: [][]byte{buf[:inFile]}})
}
