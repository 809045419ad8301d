package conn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"skerry/internal/auth/audit"
)

const (
	// sealBytes is encrypted at a time, and leaves in one write. It is also the most that a full socket keeps in memory.
	sealBytes = 64 << 10
	// sealedBytes has room for the records' own bytes too.
	sealedBytes = sealBytes + 1<<10
	// Once stuck buffers take a stuckShare of the memory for replies, only thriftySealBytes are encrypted at a time.
	stuckShare       = 4
	thriftySealBytes = 4 << 10
	// maxHandshakeBytes is several times a long chain of certificates.
	maxHandshakeBytes = 64 << 10
	// maxLaterBytes is more than any record. Afterwards crypto/tls would still gather a message of 256 KiB.
	maxLaterBytes = 20 << 10
	maxHostBytes  = 253
	// alertLinger is how long a refused client has to read why.
	alertLinger = time.Second
)

var sealedBuffers = sync.Pool{New: func() any { return new([sealedBytes]byte) }}

// tunnel is the TLS of one connection. It is what crypto/tls takes for the socket, and its Write only
// gathers. So encrypting never blocks, whichever goroutine does it, and many records share a system call.
type tunnel struct {
	net.Conn // for the addresses
	conn     *Conn
	tls      *tls.Conn
	// handshakeLeft is how much more the client may send before any data: of its handshake, or of later messages of that kind.
	handshakeLeft int
	established   bool
	records       recordCounter
	unopened      int // at least as much as crypto/tls has read and not yet given us

	mu     sync.Mutex
	sealed []byte // records that the socket has yet to take
	buffer *[sealedBytes]byte
	stuck  bool // the buffer counts in Server.stuckSeals
}

func newTunnel(c *Conn, config *tls.Config) *tunnel {
	t := &tunnel{Conn: c.socket, conn: c, handshakeLeft: maxHandshakeBytes}
	t.tls = tls.Server(t, config)
	return t
}

// Read implements net.Conn.
func (t *tunnel) Read(buf []byte) (int, error) {
	if t.handshakeLeft <= 0 {
		return 0, errors.New("the client's handshake is too long")
	}
	if !t.established {
		if err := t.flushAll(); err != nil {
			return 0, err
		}
	}
	n, err := t.readRecords(buf)
	t.handshakeLeft -= n
	return n, err
}

// readRecords is called only when crypto/tls has nothing left but the start of a record.
func (t *tunnel) readRecords(buf []byte) (int, error) {
	n, err := t.conn.receiveRaw(buf)
	t.unopened = t.records.seen + n
	t.records.pass(buf[:n])
	return n, err
}

// Write implements net.Conn.
func (t *tunnel) Write(record []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.established && len(t.sealed) > sealedBytes {
		return 0, errors.New("the client asks for new TLS keys and reads nothing")
	}
	if t.buffer == nil && len(t.sealed) == 0 {
		t.buffer = sealedBuffers.Get().(*[sealedBytes]byte)
		t.sealed = t.buffer[:0]
	}
	t.sealed = append(t.sealed, record...)
	return len(record), nil
}

// SetWriteDeadline implements net.Conn. Write never waits.
func (*tunnel) SetWriteDeadline(time.Time) error { return nil }

// flush gives the socket what has been sealed, and returns EAGAIN if some is left.
func (t *tunnel) flush(fd uintptr) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.sealed) > 0 {
		n, err := writeSocket(fd, t.sealed)
		if err != nil {
			t.keepRest()
			return err
		}
		t.sealed = t.sealed[n:]
	}
	t.giveBack(nil)
	return nil
}

// keepRest holds what the socket has not taken, in as little memory as is cheap.
func (t *tunnel) keepRest() {
	switch {
	case t.buffer == nil:
	case len(t.sealed) <= 2*thriftySealBytes:
		t.giveBack(slices.Clone(t.sealed))
	case !t.stuck:
		t.stuck = true
		t.conn.server.stuckSeals.Add(1)
	}
}

func (t *tunnel) giveBack(rest []byte) {
	if t.stuck {
		t.conn.server.stuckSeals.Add(-1)
	}
	if t.buffer != nil {
		sealedBuffers.Put(t.buffer)
	}
	t.sealed, t.buffer, t.stuck = rest, nil, false
}

// close drops what is unsent. The socket must be closed.
func (t *tunnel) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.giveBack(nil)
}

// stride is how much to encrypt at a time.
func (t *tunnel) stride() int {
	if s := t.conn.server; s.stuckSeals.Load()*sealBytes > s.Memory.Decoded/stuckShare {
		return thriftySealBytes
	}
	return sealBytes
}

func (t *tunnel) flushAll() (err error) {
	waitErr := t.conn.raw.Write(func(fd uintptr) bool {
		err = t.flush(fd)
		return !errors.Is(err, syscall.EAGAIN)
	})
	return errors.Join(waitErr, err)
}

// write takes as much of plain as it can without waiting. Unless it returns EAGAIN, all has left.
func (t *tunnel) write(fd uintptr, plain []byte) (taken int, err error) {
	for {
		if err := t.flush(fd); err != nil || taken == len(plain) {
			return taken, err
		}
		n, err := t.tls.Write(plain[taken:min(len(plain), taken+t.stride())])
		if taken += n; err != nil {
			return taken, err
		}
	}
}

// receive reads what the client has encrypted. As from a socket, it returns bytes or an error.
func (t *tunnel) receive(buf []byte) (int, error) {
	t.handshakeLeft = maxLaterBytes
	n, err := t.tls.Read(buf)
	if t.unopened -= n; n > 0 {
		return n, nil // the error comes again
	}
	return 0, err
}

// open reports whether the handshake succeeded.
func (t *tunnel) open(logins *audit.Logins) bool {
	err := t.handshake()
	if err == nil {
		logins.Succeeded(audit.TLS)
	}
	if err == nil || isHangUp(err) { // such as a check that the port is open
		return err == nil
	}
	logins.Failed(audit.TLS, t.conn.RemoteAddr().Addr().String(), "", err)
	// Closing a socket with unread input resets it, and the client would lose the alert.
	_ = t.conn.socket.CloseWrite()
	_ = t.conn.socket.SetReadDeadline(time.Now().Add(alertLinger))
	_, _ = io.CopyN(io.Discard, t.conn.socket, maxHandshakeBytes)
	return false
}

func (t *tunnel) handshake() error {
	err := t.tls.Handshake()
	if flushErr := t.flushAll(); err == nil {
		t.established = true
		return flushErr
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return errors.New("this listener speaks TLS, and the client does not")
	}
	// OpenSSL's alert about a certificate is not encrypted, and TLS 1.3 cannot read it.
	if local, ok := errors.AsType[*net.OpError](err); ok && local.Op == "local error" {
		return fmt.Errorf("%w, most likely because the client does not trust the broker's certificate", err)
	}
	return err
}

// sayGoodbye tells the client that the end is no accident, if the socket has room.
func (t *tunnel) sayGoodbye() {
	if t.tls.CloseWrite() == nil {
		_ = t.conn.raw.Control(func(fd uintptr) { _ = t.flush(fd) })
	}
}

// Certificate returns the client's verified certificate, or nil.
func (c *Conn) Certificate() *x509.Certificate {
	if c.tunnel == nil {
		return nil
	}
	if chains := c.tunnel.tls.ConnectionState().VerifiedChains; len(chains) > 0 {
		return chains[0][0]
	}
	return nil
}

// ServerName returns the name that the client asked for in its handshake, or "".
func (c *Conn) ServerName() string {
	if c.tunnel == nil {
		return ""
	}
	if name := c.tunnel.tls.ConnectionState().ServerName; len(name) <= maxHostBytes {
		return name
	}
	return ""
}

// sendSealed is sendSome under TLS. It may move on even though the socket is full.
func (s *sender) sendSealed(fd uintptr, g *gather) (int, error) {
	t := s.conn.tunnel
	if err := t.flush(fd); err != nil {
		return 0, err
	}
	// Records are full whatever the size of the pieces, since each costs a header and a tag.
	plain := g.copies[:0:sealBytes]
	for at := s.at; !s.ended(at) && len(plain) < sealBytes; {
		room := plain[len(plain):sealBytes]
		var n int
		if at.part%2 == 0 {
			n = copy(room, s.own(at.part)[at.skip:])
		} else {
			var err error
			if n, err = s.copyRecords(room, g, at); err != nil {
				return 0, err
			}
		}
		at, plain = s.advance(at, n), plain[:len(plain)+n]
	}
	return t.write(fd, plain)
}

func (s *sender) copyRecords(room []byte, g *gather, at cursor) (n int, err error) {
	records, meters := &s.splices[at.part/2].Records, &s.conn.server.meters
	var inFile int
	g.pieces, _, inFile = records.Locate(at.skip, len(room), g.pieces[:0], &g.pins)
	for _, piece := range g.pieces {
		n += copy(room[n:], piece)
	}
	clear(g.pieces)
	path := FromMemory
	switch {
	case inFile > 0:
		path, n = ByCopy, min(inFile, len(room))
		err = records.ReadAt(room[:n], at.skip)
	case records.IsRemote():
		path = FromBucket
	}
	meters.fetched[path].Add(uint64(n))
	return n, err
}
