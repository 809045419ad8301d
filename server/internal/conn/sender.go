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
	// sendfileBytes is where a header and sendfile beat a read and one write.
	sendfileBytes = 32 << 10
	gatherBytes   = 1 << 20
	maxPieces     = 1024 // the kernel's limit for one call
	minPageBytes  = 4 << 10
	// maxGathering limits those that send records at once. Each holds a gather while it waits for storage's lock.
	maxGathering = 64
)

// Splice is records that belong before the byte At of a reply.
type Splice struct {
	At      int
	Records storage.Records
}

// Send writes a reply with records spliced in. Drain must have come first. It gives back the
// request's memory, which the reply may not point into, so that a slow reader keeps nobody waiting.
func (c *Conn) Send(reply []byte, splices []Splice) error {
	c.Release()
	defer c.endRetention()
	return c.writeHolding(0, reply, splices)
}

// SendFrom is Send for a reply that is read from a source, which takes heldBytes of memory until then.
func (c *Conn) SendFrom(source io.Reader, heldBytes int) error {
	const pieceBytes = 64 << 10
	c.Release()
	defer c.endRetention()
	piece := make([]byte, min(pieceBytes, max(freeReplyBytes, heldBytes)))
	for {
		n, readErr := io.ReadFull(source, piece)
		if n > 0 {
			if err := c.writeHolding(heldBytes, piece[:n], nil); err != nil {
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
	pieces  [][]byte
	vectors []unix.Iovec
	records stretches
	pins    storage.Pins
	copies  [4 * sendfileBytes]byte
}

var gathers = sync.Pool{New: func() any { return new(gather) }}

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
	if turns := s.conn.server.gathering; len(s.splices) > 0 {
		turns <- struct{}{}
		defer func() { <-turns }()
	}
	g := gathers.Get().(*gather)
	defer gathers.Put(g)
	for {
		n, err := s.sendSome(fd, g)
		s.at = s.advance(s.at, n)
		g.pins.Release()
		clear(g.pieces)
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

// sendSome makes one system call: sendfile for a long run in a file, and else a
// gathered write of all up to the next such run.
func (s *sender) sendSome(fd uintptr, g *gather) (int, error) {
	if s.conn.tunnel != nil {
		return s.sendSealed(fd, g)
	}
	g.pieces, g.records = g.pieces[:0], g.records[:0]
	meters := &s.conn.server.meters
	at, total, copies := s.at, 0, g.copies[:]
	for !s.ended(at) && total < gatherBytes && len(g.pieces) < maxPieces-2 {
		var n, inFile int
		if at.part%2 == 0 {
			piece := s.own(at.part)[at.skip:]
			g.pieces, n = append(g.pieces, piece), len(piece)
		} else {
			records := &s.splices[at.part/2].Records
			limit := min(gatherBytes, (maxPieces-2-len(g.pieces))*minPageBytes)
			g.pieces, n, inFile = records.Locate(at.skip, limit, g.pieces, &g.pins)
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
				g.pieces, copies, n = append(g.pieces, copies[:inFile]), copies[inFile:], inFile
				path = ByCopy
			}
			g.records = append(g.records, stretch{path, total, total + n})
		}
		at, total = s.advance(at, n), total+n
	}
	written, err := g.write(fd, !s.ended(at))
	g.records.count(meters, written)
	return written, err
}

func (g *gather) write(fd uintptr, more bool) (int, error) {
	g.vectors = g.vectors[:0]
	for _, piece := range g.pieces {
		vector := unix.Iovec{Base: unsafe.SliceData(piece)}
		vector.SetLen(len(piece))
		g.vectors = append(g.vectors, vector)
	}
	return gatherSocket(fd, g.vectors, more)
}
