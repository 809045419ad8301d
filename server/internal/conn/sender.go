package conn

import (
	"errors"
	"io"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"skerry/storage"
)

const (
	// sendfileBytes is the size from which sendfile is faster than reading the records and writing them.
	sendfileBytes = 32 << 10
	gatherBytes   = 1 << 20
	maxIovecs     = 1024 // the kernel's limit for one call
	minPageBytes  = 4 << 10
	// maxGathering limits how many connections send records at once, as each holds a gather and may wait for storage.
	maxGathering = 64
)

// A Splice inserts stored records into a reply, before the byte at index At.
type Splice struct {
	At      int
	Records storage.Records
}

// Send writes a reply with records spliced in. The caller must have called Drain. Send first releases the request's
// memory, so that a slow reader holds none, and the reply must therefore not point into that memory.
func (c *Conn) Send(reply []byte, splices []Splice) error {
	c.Release()
	defer c.endRetention()
	return c.writeHolding(0, reply, splices)
}

// SendFrom is like Send, but streams the reply from a source that holds heldBytes of memory until it is exhausted.
func (c *Conn) SendFrom(source io.Reader, heldBytes int) error {
	const chunkBytes = 64 << 10
	c.Release()
	defer c.endRetention()
	chunk := make([]byte, min(chunkBytes, max(freeReplyBytes, heldBytes)))
	for {
		n, readErr := io.ReadFull(source, chunk)
		if n > 0 {
			if err := c.writeHolding(heldBytes, chunk[:n], nil); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) || errors.Is(readErr, io.ErrUnexpectedEOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}

func (c *Conn) writeHolding(heldBytes int, reply []byte, splices []Splice) error {
	s := &c.sender
	s.reply, s.splices, s.at, s.err = reply, splices, cursor{}, nil
	err := c.raw.Control(s.tryOnce)
	if err == nil && !s.done {
		c.retain(heldBytes + s.memory())
		err = c.raw.Write(s.whileReady)
	}
	c.waitingSince.Store(0)
	s.reply, s.splices = nil, nil
	return errors.Join(err, s.err)
}

// sender holds only a position between system calls, so a client that reads
// slowly keeps no memory from being reused.
type sender struct {
	conn       *Conn
	reply      []byte
	splices    []Splice
	at         cursor
	err        error
	done       bool
	tryOnce    func(fd uintptr)
	whileReady func(fd uintptr) bool
}

// cursor is a place in the reply. Even parts are the reply's own bytes, and odd ones the splices between.
type cursor struct{ part, skip int }

// gather is the arguments of one system call.
type gather struct {
	chunks  [][]byte
	vectors []unix.Iovec
	records recordRanges
	pins    storage.Pins
	copies  [4 * sendfileBytes]byte
}

var gathers = sync.Pool{New: func() any {
	// A small reply then allocates less than once on average even under the race detector, which empties pools.
	g := new(struct {
		gather
		firstChunks  [8][]byte
		firstVectors [8]unix.Iovec
	})
	g.chunks, g.vectors = g.firstChunks[:0], g.firstVectors[:0]
	return &g.gather
}}

func (s *sender) init(c *Conn) {
	s.conn, s.whileReady = c, s.send
	s.tryOnce = func(fd uintptr) { s.done = s.send(fd) }
}

// memory is what the reply keeps until it has left.
func (s *sender) memory() int {
	bytes := len(s.reply) + len(s.splices)*int(unsafe.Sizeof(Splice{}))
	for i := range s.splices {
		bytes += s.splices[i].Records.HeldBytes()
	}
	return bytes
}

func (s *sender) own(part int) []byte {
	from, to := 0, len(s.reply)
	if part > 0 {
		from = s.splices[part/2-1].At
	}
	if part/2 < len(s.splices) {
		to = s.splices[part/2].At
	}
	return s.reply[from:to]
}

// advance moves on by n bytes, and past any part that is then complete.
func (s *sender) advance(at cursor, n int) cursor {
	for at.skip += n; !s.ended(at); at.part++ {
		var size int
		if at.part%2 == 0 {
			size = len(s.own(at.part))
		} else {
			size = s.splices[at.part/2].Records.Len()
		}
		if at.skip < size {
			break
		}
		at.skip -= size
	}
	return at
}

func (s *sender) ended(at cursor) bool { return at.part > 2*len(s.splices) }

// send writes until it is done or the socket is full, and reports which.
func (s *sender) send(fd uintptr) (done bool) {
	if len(s.splices) > 0 {
		slots := s.conn.server.gathering
		slots <- struct{}{}
		defer func() { <-slots }()
	}
	g := gathers.Get().(*gather)
	defer gathers.Put(g)
	for {
		n, err := s.sendSome(fd, g)
		s.at = s.advance(s.at, n)
		g.pins.Release()
		clear(g.chunks)
		clear(g.vectors)
		switch {
		case errors.Is(err, syscall.EAGAIN):
			s.conn.waitingSince.Store(s.conn.server.clock.Load())
			return false
		case err != nil && !errors.Is(err, syscall.EINTR):
			s.err = err
			return true
		case err == nil && s.ended(s.at):
			return true
		}
	}
}

// sendSome makes one system call: sendfile for a long range of a file, or else a vectored write of everything up to the
// next such range.
func (s *sender) sendSome(fd uintptr, g *gather) (int, error) {
	if s.conn.tlsConn != nil {
		return s.sendEncrypted(fd, g)
	}
	g.chunks, g.records = g.chunks[:0], g.records[:0]
	meters := &s.conn.server.meters
	at, total, copies := s.at, 0, g.copies[:]
	for !s.ended(at) && total < gatherBytes && len(g.chunks) < maxIovecs-2 {
		var n, inFile int
		if at.part%2 == 0 {
			chunk := s.own(at.part)[at.skip:]
			g.chunks, n = append(g.chunks, chunk), len(chunk)
		} else {
			records := &s.splices[at.part/2].Records
			limit := min(gatherBytes, (maxIovecs-2-len(g.chunks))*minPageBytes)
			g.chunks, n, inFile = records.Locate(at.skip, limit, g.chunks, &g.pins)
			if inFile >= sendfileBytes && total == 0 {
				sent, err := records.SendTo(int(fd), at.skip, inFile)
				meters.fetched[BySendfile].Add(uint64(sent))
				return sent, err
			}
			if inFile >= sendfileBytes || inFile > len(copies) {
				break
			}
			path := FromMemory
			if records.IsRemote() {
				path = FromBucket
			}
			if inFile > 0 {
				if err := records.ReadAt(copies[:inFile], at.skip); err != nil {
					return 0, err
				}
				g.chunks, copies, n = append(g.chunks, copies[:inFile]), copies[inFile:], inFile
				path = ByCopy
			}
			g.records = append(g.records, recordRange{path, total, total + n})
		}
		at, total = s.advance(at, n), total+n
	}
	written, err := g.write(fd, !s.ended(at))
	g.records.count(meters, written)
	return written, err
}

func (g *gather) write(fd uintptr, more bool) (int, error) {
	g.vectors = g.vectors[:0]
	for _, chunk := range g.chunks {
		vector := unix.Iovec{Base: unsafe.SliceData(chunk)}
		vector.SetLen(len(chunk))
		g.vectors = append(g.vectors, vector)
	}
	return gatherSocket(fd, g.vectors, more)
}
