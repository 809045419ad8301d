package conn

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"

	"skerry/internal/base/memory"
)

func TestTheSlowestReaderOfLargeRepliesIsDropped(t *testing.T) {
	const replyBytes = 32 << 20 // more than a socket's buffers hold
	s := NewServer(Options{Memory: memory.Plan{Decoded: 2 * replyBytes}, Log: slog.New(slog.DiscardHandler)})
	defer s.Close()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()

	reply := make([]byte, replyBytes)
	var clients [3]net.Conn
	var sent [3]chan error
	for i := range clients {
		client, dialErr := net.Dial("tcp", listener.Addr().String())
		socket, acceptErr := listener.AcceptTCP()
		if err := errors.Join(dialErr, acceptErr); err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		defer socket.Close()
		c, _ := newConn(s, socket, &Listener{})
		clients[i], sent[i] = client, make(chan error, 1)
		go func() { sent[i] <- c.Send(reply, nil) }()
		await(func() bool {
			s.unsent.mu.Lock()
			defer s.unsent.mu.Unlock()
			return s.unsent.find(c) >= 0
		})
	}
	if err := <-sent[0]; !errors.Is(err, net.ErrClosed) {
		t.Errorf("the first send returned %v", err)
	}
	for i := 1; i < len(clients); i++ {
		if _, err := io.CopyN(io.Discard, clients[i], replyBytes); errors.Join(err, <-sent[i]) != nil {
			t.Errorf("reply %d did not arrive whole: %v", i, err)
		}
	}
}

func TestADroppedReplyCountsUntilItIsFreed(t *testing.T) {
	u, slow, next, last := unsent{limit: 100}, new(Conn), new(Conn), new(Conn)
	if dropped, room := u.grow(slow, 150); dropped != nil || room != nil {
		t.Fatalf("a lone reply drops %v, and waits for %v", dropped, room)
	}
	dropped, room := u.grow(next, 10)
	if len(dropped) != 1 || dropped[0] != slow || room == nil {
		t.Fatalf("the next drops %v, and waits for %v", dropped, room)
	}
	if dropped, same := u.grow(last, 10); dropped != nil || same != room {
		t.Fatalf("before the first is freed, the last drops %v, and waits for %v", dropped, same)
	}
	u.forget(slow)
	select {
	case <-room:
	default:
		t.Error("there is no room once the first is freed")
	}
}
