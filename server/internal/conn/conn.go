package conn

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/protocol"
)

const (
	// ownBytes is each connection's own buffer. A request that fits never waits for memory.
	ownBytes      = 8 << 10
	sizeBytes     = 4
	minFrameBytes = 10 // key, version, correlation id and a null client id
)

// Conn is one client's connection. Its methods are for its Handler, during Handle.
type Conn struct {
	server   *Server
	socket   *net.TCPConn
	raw      syscall.RawConn
	outbox   outbox
	sender   sender
	receiver receiver
	tunnel   *tunnel // nil without TLS
	number   uint64  // in order of arrival
	weight   int
	ctx      context.Context // ends with the connection
	cancel   context.CancelFunc

	own        [ownBytes]byte
	start, end int // the unread bytes in own
	unread     int // of a streamed frame, still in the socket
	loan       loan
	retained   int // of Server.unsent

	// By the server's clock, or 0: since when we wait for the client, and its request, or its first, is unfinished.
	waitingSince, requestSince atomic.Int64
	// strideSince is the meter.Instant at which a borrowed buffer last made progress, or 0.
	strideSince atomic.Int64
	// unarrived means that the buffer was lent for bytes on their way.
	unarrived atomic.Bool
	// strangerSince is likewise since when we wait for the client to log in.
	strangerSince atomic.Int64
}

func newConn(s *Server, socket *net.TCPConn, l *Listener) (*Conn, error) {
	raw, err := socket.SyscallConn()
	c := &Conn{server: s, socket: socket, raw: raw, weight: 1}
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	if l.TLS != nil {
		c.tunnel, c.weight = newTunnel(c, l.TLS), tlsWeight
	}
	if l.TLS != nil || l.Login {
		c.strangerSince.Store(s.clock.Load())
	}
	c.requestSince.Store(s.clock.Load())
	c.outbox.init(c)
	c.sender.init(c)
	c.receiver.init()
	return c, err
}

// LocalAddr is the address that the client reached.
func (c *Conn) LocalAddr() netip.AddrPort { return addrPort(c.socket.LocalAddr()) }

// RemoteAddr is the client's address.
func (c *Conn) RemoteAddr() netip.AddrPort { return addrPort(c.socket.RemoteAddr()) }

func addrPort(addr net.Addr) netip.AddrPort {
	ap := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(ap.Addr().Unmap().WithZone(""), ap.Port())
}

// abort also ends any wait for memory, so that what the request holds is freed.
func (c *Conn) abort() {
	c.cancel()
	_ = c.socket.Close()
}

func (c *Conn) serve(l *Listener) {
	if c.tunnel != nil {
		defer c.tunnel.close()
	}
	defer c.abort()
	if c.tunnel != nil && !c.tunnel.open(l.Logins) {
		return
	}
	if !l.Login {
		c.LoggedIn()
	}
	h := l.NewHandler(c)
	if closer, ok := h.(io.Closer); ok {
		defer closer.Close()
	}
	var err error
	for err == nil {
		err = c.serveFrame(h)
	}
	_ = c.Drain() // the requests before a bad one are still answered
	if c.tunnel != nil {
		c.tunnel.sayGoodbye()
	}
	if protocol.IsOverLimit(err) {
		c.closedAtLimit(err.Error())
	}
	if !isHangUp(err) && !errors.Is(err, ErrRefused) {
		c.server.warn("closing a connection", "client", c.RemoteAddr(), "cause", err)
	}
}

// closedAtLimit tells doctor why the client loses its connection.
func (c *Conn) closedAtLimit(reason string) {
	c.server.Refusals.Closed(c.RemoteAddr().Addr().String(), reason)
}

func isHangUp(err error) bool {
	for _, cause := range []error{io.EOF, net.ErrClosed, os.ErrDeadlineExceeded, context.Canceled, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

func (c *Conn) serveFrame(h Handler) error {
	if err := c.buffer(sizeBytes); err != nil {
		return err
	}
	c.requestSince.Store(c.server.clock.Load())
	defer c.endRequest()
	size := int(int32(binary.BigEndian.Uint32(c.own[c.start:])))
	if size < minFrameBytes {
		return fmt.Errorf("a frame of %d bytes is not a Kafka request", size)
	}
	c.start += sizeBytes
	if err := c.buffer(4); err != nil {
		return err
	}
	key, version := int16(binary.BigEndian.Uint16(c.own[c.start:])), int16(binary.BigEndian.Uint16(c.own[c.start+2:]))
	whole, err := h.Accept(key, version, size)
	if err != nil {
		return err
	}
	head, err := c.readHead(size)
	if err != nil {
		return err
	}
	header, body, err := protocol.ParseRequestHeader(head)
	if err == nil && whole && c.unread > 0 {
		body, err = c.readRest(body, key != int16(kmsg.Produce) && size > lightBytes)
	}
	if err != nil {
		return err
	}
	return h.Handle(c.handlerContext(), header, body)
}

func (c *Conn) endRequest() {
	c.Release()
	c.endRetention()
	c.requestSince.Store(0)
}

// readHead returns as much of a frame as the connection's own buffer holds.
func (c *Conn) readHead(size int) ([]byte, error) {
	first := min(size, ownBytes)
	if err := c.buffer(first); err != nil {
		return nil, err
	}
	head := c.own[c.start : c.start+first]
	c.start, c.unread = c.start+first, size-first
	return head, nil
}

// readRest completes a body in a borrowed buffer.
func (c *Conn) readRest(start []byte, heavy bool) ([]byte, error) {
	body, err := c.borrow(len(start)+c.unread, heavy)
	if err != nil {
		return nil, err
	}
	_, err = io.ReadFull(c, body[copy(body, start):])
	return body, err
}

// buffer reads until n bytes are unread in the connection's own buffer.
func (c *Conn) buffer(n int) error {
	if c.end-c.start >= n {
		return nil
	}
	c.start, c.end = 0, copy(c.own[:], c.own[c.start:c.end])
	for c.end < n {
		got, err := c.receive(c.own[c.end:])
		if err != nil {
			return err
		}
		c.end += got
	}
	return nil
}

func (c *Conn) receive(buf []byte) (int, error) {
	if c.tunnel != nil {
		return c.tunnel.receive(buf)
	}
	return c.receiveRaw(buf)
}

func (c *Conn) receiveRaw(buf []byte) (int, error) {
	// All that has arrived is appended by now, so it shares one commit.
	c.outbox.commit()
	c.waitingSince.Store(c.server.clock.Load())
	n, err := c.receiver.read(c.raw, buf)
	c.waitingSince.Store(0)
	return n, err
}

// Unread is how much of a streamed frame is still to come.
func (c *Conn) Unread() int { return c.unread }

// Read reads on in a streamed frame.
func (c *Conn) Read(buf []byte) (int, error) {
	if c.unread == 0 {
		return 0, io.EOF
	}
	if len(buf) == 0 {
		return 0, nil
	}
	n, err := c.receive(buf[:min(len(buf), c.unread)])
	c.unread -= n
	c.advanced(n)
	return n, err
}
