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
	// encryptBytes is how much is encrypted at a time and sent in one write. It bounds what a full socket keeps in
	// memory.
	encryptBytes = 64 << 10
	// ciphertextBytes adds room for the headers and tags of the TLS records.
	ciphertextBytes = encryptBytes + 1<<10
	// Once blocked buffers take 1/blockedShare of the memory for replies, only smallEncryptBytes are encrypted at a
	// time.
	blockedShare      = 4
	smallEncryptBytes = 4 << 10
	// maxHandshakeBytes is several times a long chain of certificates.
	maxHandshakeBytes = 64 << 10
	// maxLaterBytes limits what is read for one TLS record after the handshake. Without it, crypto/tls would buffer a
	// handshake message of up to 256 KiB.
	maxLaterBytes = 20 << 10
	maxHostBytes  = 253
	// alertLinger is how long a refused client has to read why.
	alertLinger = time.Second
)

var ciphertextBuffers = sync.Pool{New: func() any { return new([ciphertextBytes]byte) }}

// tlsConn is the TLS state of one connection. crypto/tls uses it as the socket, and its Write only buffers. So
// encrypting never blocks, whichever goroutine does it, and many TLS records share a system call.
type tlsConn struct {
	net.Conn // for the addresses
	conn     *Conn
	tls      *tls.Conn
	// handshakeLeft is how many more bytes the client may send before it must send application data.
	handshakeLeft int
	established   bool
	records       recordCounter
	undecrypted   int // an upper bound on the bytes that crypto/tls has read and not yet returned

	mu         sync.Mutex
	ciphertext []byte // records that the socket has yet to take
	buffer     *[ciphertextBytes]byte
	blocked    bool // the buffer counts in Server.blockedTLSBuffers
}

func newTLSConn(c *Conn, config *tls.Config) *tlsConn {
	t := &tlsConn{Conn: c.socket, conn: c, handshakeLeft: maxHandshakeBytes}
	t.tls = tls.Server(t, config)
	return t
}

// Read implements net.Conn.
func (t *tlsConn) Read(buf []byte) (int, error) {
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
func (t *tlsConn) readRecords(buf []byte) (int, error) {
	n, err := t.conn.receiveRaw(buf)
	t.undecrypted = t.records.seen + n
	t.records.pass(buf[:n])
	return n, err
}

// Write implements net.Conn.
func (t *tlsConn) Write(record []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.established && len(t.ciphertext) > ciphertextBytes {
		return 0, errors.New("the client asks for new TLS keys and reads nothing")
	}
	if t.buffer == nil && len(t.ciphertext) == 0 {
		t.buffer = ciphertextBuffers.Get().(*[ciphertextBytes]byte)
		t.ciphertext = t.buffer[:0]
	}
	t.ciphertext = append(t.ciphertext, record...)
	return len(record), nil
}

// SetWriteDeadline implements net.Conn. Write never waits.
func (*tlsConn) SetWriteDeadline(time.Time) error { return nil }

// flush writes the buffered ciphertext to the socket, and returns EAGAIN if some is left.
func (t *tlsConn) flush(fd uintptr) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.ciphertext) > 0 {
		n, err := writeSocket(fd, t.ciphertext)
		if err != nil {
			t.keepRest()
			return err
		}
		t.ciphertext = t.ciphertext[n:]
	}
	t.releaseBuffer(nil)
	return nil
}

// keepRest holds what the socket has not taken, in as little memory as is cheap.
func (t *tlsConn) keepRest() {
	switch {
	case t.buffer == nil:
	case len(t.ciphertext) <= 2*smallEncryptBytes:
		t.releaseBuffer(slices.Clone(t.ciphertext))
	case !t.blocked:
		t.blocked = true
		t.conn.server.blockedTLSBuffers.Add(1)
	}
}

func (t *tlsConn) releaseBuffer(rest []byte) {
	if t.blocked {
		t.conn.server.blockedTLSBuffers.Add(-1)
	}
	if t.buffer != nil {
		ciphertextBuffers.Put(t.buffer)
	}
	t.ciphertext, t.buffer, t.blocked = rest, nil, false
}

// close drops what is unsent. The socket must be closed.
func (t *tlsConn) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.releaseBuffer(nil)
}

// chunkBytes is how much to encrypt at a time.
func (t *tlsConn) chunkBytes() int {
	if s := t.conn.server; s.blockedTLSBuffers.Load()*encryptBytes > s.Memory.Decoded/blockedShare {
		return smallEncryptBytes
	}
	return encryptBytes
}

func (t *tlsConn) flushAll() (err error) {
	waitErr := t.conn.raw.Write(func(fd uintptr) bool {
		err = t.flush(fd)
		return !errors.Is(err, syscall.EAGAIN)
	})
	return errors.Join(waitErr, err)
}

// write takes as much of plain as it can without waiting. Unless it returns EAGAIN, all has left.
func (t *tlsConn) write(fd uintptr, plain []byte) (taken int, err error) {
	for {
		if err := t.flush(fd); err != nil || taken == len(plain) {
			return taken, err
		}
		n, err := t.tls.Write(plain[taken:min(len(plain), taken+t.chunkBytes())])
		taken += n
		if err != nil {
			return taken, err
		}
	}
}

// receive reads what the client has encrypted. As from a socket, it returns bytes or an error.
func (t *tlsConn) receive(buf []byte) (int, error) {
	t.handshakeLeft = maxLaterBytes
	n, err := t.tls.Read(buf)
	t.undecrypted -= n
	if n > 0 {
		return n, nil // the error comes again
	}
	return 0, err
}

// open reports whether the handshake succeeded.
func (t *tlsConn) open(logins *audit.Logins) bool {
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

func (t *tlsConn) handshake() error {
	err := t.tls.Handshake()
	flushErr := t.flushAll()
	if err == nil {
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

// sendCloseNotify sends TLS's closing alert, if the socket has room.
func (t *tlsConn) sendCloseNotify() {
	if t.tls.CloseWrite() == nil {
		_ = t.conn.raw.Control(func(fd uintptr) { _ = t.flush(fd) })
	}
}

// Certificate returns the client's verified certificate, or nil.
func (c *Conn) Certificate() *x509.Certificate {
	if c.tlsConn == nil {
		return nil
	}
	if chains := c.tlsConn.tls.ConnectionState().VerifiedChains; len(chains) > 0 {
		return chains[0][0]
	}
	return nil
}

// ServerName returns the name that the client asked for in its handshake, or "".
func (c *Conn) ServerName() string {
	if c.tlsConn == nil {
		return ""
	}
	if name := c.tlsConn.tls.ConnectionState().ServerName; len(name) <= maxHostBytes {
		return name
	}
	return ""
}

// sendEncrypted is sendSome under TLS. It may consume bytes of the reply even though the socket is full.
func (s *sender) sendEncrypted(fd uintptr, g *gather) (int, error) {
	t := s.conn.tlsConn
	if err := t.flush(fd); err != nil {
		return 0, err
	}
	// Small chunks are joined, because each TLS record costs a header and a tag.
	plain := g.copies[:0:encryptBytes]
	for at := s.at; !s.ended(at) && len(plain) < encryptBytes; {
		room := plain[len(plain):encryptBytes]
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
	g.chunks, _, inFile = records.Locate(at.skip, len(room), g.chunks[:0], &g.pins)
	for _, chunk := range g.chunks {
		n += copy(room[n:], chunk)
	}
	clear(g.chunks)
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
