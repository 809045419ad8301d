package conn

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"skerry/internal/base/memory"
)

// acknowledger answers each frame with one byte.
type acknowledger struct{ conn *Conn }

func (a acknowledger) ServeRequest(context.Context) error {
	size, err := a.conn.Peek(4)
	if err != nil {
		return err
	}
	a.conn.Discard(4)
	head, err := a.conn.ReadHead(int(binary.BigEndian.Uint32(size)))
	if err == nil && a.conn.Unread() > 0 {
		_, err = a.conn.ReadRest(head, false)
	}
	if err != nil {
		return err
	}
	return a.conn.Send([]byte{1}, nil)
}

// serveFrames returns a server, and how to make a connection that sends so many bytes of a frame.
func serveFrames(t *testing.T, connections int) (*Server, func(size, sent int) net.Conn) {
	t.Parallel()
	s := NewServer(Options{
		Memory: memory.Divide(128 << 20), MaxConnections: connections, Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(s.Close)
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	s.Serve(Listener{Socket: socket, NewHandler: func(c *Conn) Handler { return acknowledger{c} }})
	return s, func(size, sent int) net.Conn {
		client, err := net.Dial("tcp", socket.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { client.Close() })
		client.SetDeadline(time.Now().Add(time.Minute))
		if _, err := client.Write(append(binary.BigEndian.AppendUint32(nil, uint32(size)),
			make([]byte, sent)...)); err != nil {
			t.Fatal(err)
		}
		return client
	}
}

func expectAnswer(t *testing.T, client net.Conn) {
	t.Helper()
	if _, err := io.ReadFull(client, make([]byte, 1)); err != nil {
		t.Error(err)
	}
}

func await(holds func() bool) {
	for !holds() {
		time.Sleep(time.Millisecond)
	}
}

func awaitWaiting(s *Server, connections int) {
	await(func() bool {
		return len(s.find(func(c *Conn) bool {
			return c.waitingSince.Load() != 0 && c.requestSince.Load() != 0
		})) >= connections
	})
}

func TestSlowSendersNeitherDelayOthersNorAreDropped(t *testing.T) {
	s, send := serveFrames(t, 100)
	const size, sent = 1_000_000, 20_000
	var slow []net.Conn
	for range 40 {
		slow = append(slow, send(size, sent))
	}
	awaitWaiting(s, len(slow))
	expectAnswer(t, send(size, size))
	for _, client := range slow {
		if _, err := client.Write(make([]byte, size-sent)); err != nil {
			t.Fatal(err)
		}
		expectAnswer(t, client)
	}
}

func TestAStalledSenderGivesWayToAFrameTooLargeForItsSocket(t *testing.T) {
	s, send := serveFrames(t, 100)
	stalled := send(11<<20, 20_000)
	await(func() bool {
		return s.find(func(c *Conn) bool { return c.progressAt.Load() != 0 && c.pending() == 0 }) != nil
	})
	for _, c := range s.find(func(*Conn) bool { return true }) {
		c.progressAt.Add(-int64(stallLimit))
	}
	expectAnswer(t, send(11<<20, 11<<20))
	expectDropped(t, stalled)
}

func TestInAFullBrokerAStuckConnectionGivesWayAndAnIdleOneStays(t *testing.T) {
	s, send := serveFrames(t, 2)
	idle := send(100, 100)
	expectAnswer(t, idle)
	// an answer comes before its request ends
	await(func() bool { return s.find(func(c *Conn) bool { return c.requestSince.Load() != 0 }) == nil })
	stuck := send(100, 50)
	awaitWaiting(s, 1)
	for len(s.find(func(c *Conn) bool { return s.over(&c.requestSince, stallLimit) })) == 0 {
		s.clock.Add(1)
	}
	expectAnswer(t, send(100, 100))
	expectDropped(t, stuck)
	if _, err := idle.Write(append(binary.BigEndian.AppendUint32(nil, 100), make([]byte, 100)...)); err != nil {
		t.Fatal(err)
	}
	expectAnswer(t, idle)
}

func TestRecordsAreCountedHoweverTheyAreCut(t *testing.T) {
	stream := []byte{23, 3, 3, 0, 2, 9, 9, 23, 3, 3, 0, 0, 23, 3, 3, 1, 0, 9, 9}
	for cut := range stream {
		var r recordCounter
		r.pass(stream[:cut])
		r.pass(stream[cut:])
		if r.seen != 7 {
			t.Errorf("cut at %d: %d bytes of the last record were seen, want 7", cut, r.seen)
		}
	}
}
