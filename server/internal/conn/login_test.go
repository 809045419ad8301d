package conn

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"skerry/internal/auth/audit"
	"skerry/internal/base/memory"
)

// serveFour returns a server with room for four plain connections, and how to make another connection.
func serveFour(t *testing.T, l Listener) (*Server, func() net.Conn) {
	t.Parallel()
	log := slog.New(slog.DiscardHandler)
	s := NewServer(Options{Memory: memory.Plan{Connections: 4}, MaxConnections: 4, Log: log})
	t.Cleanup(s.Close)
	var err error
	if l.Socket, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}); err != nil {
		t.Fatal(err)
	}
	l.Logins = audit.NewLogins(log, nil)
	if l.NewHandler == nil {
		l.NewHandler = func(*Conn) Handler { return nil } // nobody sends a request
	}
	s.Serve(l)
	return s, func() net.Conn {
		client, err := net.Dial("tcp", l.Socket.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { client.Close() })
		return client
	}
}

func expectDropped(t *testing.T, client net.Conn) {
	t.Helper()
	client.SetDeadline(time.Now().Add(time.Minute))
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("reading gave %v, want the end", err)
	}
}

func TestAClientThatNeverLogsInIsDropped(t *testing.T) {
	for name, l := range map[string]Listener{"handshake": {TLS: &tls.Config{}}, "login": {Login: true}} {
		t.Run(name, func(t *testing.T) {
			s, dial := serveFour(t, l)
			client := dial()
			for s.Status().Open == 0 {
				time.Sleep(time.Millisecond)
			}
			s.clock.Add(int64(LoginLimit / watchInterval))
			expectDropped(t, client)
		})
	}
}

func TestTLSCountsDoubleAndTheOldestUnfinishedLoginIsDropped(t *testing.T) {
	s, dial := serveFour(t, Listener{TLS: &tls.Config{}})
	oldest, _, _ := dial(), dial(), dial()
	expectDropped(t, oldest)
	if n := s.Status().Open; n != 2 {
		t.Errorf("there are %d connections, want 2", n)
	}
}

// queuedLogin blocks, as a login does while others are being verified.
type queuedLogin chan context.Context

func (q queuedLogin) ServeRequest(ctx context.Context) error {
	q <- ctx
	<-ctx.Done()
	return ErrRefused
}

func TestADroppedLoginStopsWaiting(t *testing.T) {
	logins := make(queuedLogin)
	_, dial := serveFour(t, Listener{Login: true, NewHandler: func(*Conn) Handler { return logins }})
	if _, err := dial().Write([]byte("\x00\x00\x00\x0a\x00\x11\x00\x01\x00\x00\x00\x01\xff\xff")); err != nil {
		t.Fatal(err)
	}
	waiting := <-logins
	for range 4 {
		dial()
	}
	select {
	case <-waiting.Done():
	case <-time.After(time.Minute):
		t.Error("the handler of a connection that was dropped still waits")
	}
}
