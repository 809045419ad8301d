// Package badlink is a TCP proxy on loopback that fails as an uplink does, for tests.
package badlink

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// State is what a Link does to the bytes that cross it. The zero State passes them all.
type State struct {
	Down bool // connections are closed, and new ones too
	// Stalled holds all bytes, and RepliesStalled those from the server, until the state changes.
	Stalled, RepliesStalled bool
	BytesPerSecond          int // toward the server, for each connection; 0 is no limit
}

// A Link is a running proxy.
type Link struct {
	listener net.Listener
	running  sync.WaitGroup
	sent     atomic.Int64

	mu      sync.Mutex
	changed sync.Cond
	target  string
	state   State
	conns   map[net.Conn]bool
}

// Listen starts a link that leads nowhere until LeadTo, since the server has to advertise its address.
func Listen() (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Link{listener: listener, conns: map[net.Conn]bool{}}
	l.changed.L = &l.mu
	l.running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			l.running.Go(func() { l.serve(client) })
		}
	})
	return l, nil
}

// Addr is where clients connect.
func (l *Link) Addr() string { return l.listener.Addr().String() }

// Sent counts the bytes that have reached the server.
func (l *Link) Sent() int64 { return l.sent.Load() }

// LeadTo names the server.
func (l *Link) LeadTo(address string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.target = address
}

// Set changes the state. Going down loses the bytes that were held.
func (l *Link) Set(state State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
	if state.Down {
		for conn := range l.conns {
			conn.Close()
		}
		clear(l.conns)
	}
	l.changed.Broadcast()
}

// Close ends the link and its connections.
func (l *Link) Close() {
	l.listener.Close()
	l.Set(State{Down: true})
	l.running.Wait()
}

func (l *Link) serve(client net.Conn) {
	defer client.Close()
	server := l.dial(client)
	if server == nil {
		return
	}
	var replies sync.WaitGroup
	replies.Go(func() { l.carry(server, client, true) })
	l.carry(client, server, false)
	replies.Wait()
}

func (l *Link) dial(client net.Conn) net.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state.Down || l.target == "" {
		return nil
	}
	server, err := net.Dial("tcp", l.target)
	if err != nil {
		return nil
	}
	l.conns[client], l.conns[server] = true, true
	return server
}

func (l *Link) carry(from, to net.Conn, replies bool) {
	defer to.Close()
	buf := make([]byte, 16<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		if rate := l.await(from, replies).BytesPerSecond; rate > 0 && !replies {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
		if !replies {
			l.sent.Add(int64(n))
		}
	}
}

// await returns once bytes may pass, or their connection has been cut.
func (l *Link) await(from net.Conn, replies bool) State {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.conns[from] && (l.state.Stalled || replies && l.state.RepliesStalled) {
		l.changed.Wait()
	}
	return l.state
}
