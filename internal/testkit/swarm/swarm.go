// Package swarm tests a broker's limits with many badly behaved clients, while a [GoodClient] checks that the broker
// still serves others. It is only for a broker that a test or the benchmark has started.
package swarm

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Target is a listener of the broker.
type Target struct {
	Addr string
	TLS  *tls.Config // nil for plain text
}

// A Swarm is a set of running connections. A connection that the broker closes is opened again.
type Swarm struct {
	tallies map[string]*tally
	stop    context.CancelFunc
	running sync.WaitGroup
}

type tally struct{ connected, answered, closed atomic.Int64 }

// Counts are what the clients of one kind have seen.
type Counts struct{ Connected, Answered, Closed int64 }

// Start opens a number of connections, divided among the kinds. Prepare must be called first.
func Start(ctx context.Context, target Target, connections int, kinds ...Kind) *Swarm {
	s := &Swarm{tallies: map[string]*tally{}}
	ctx, s.stop = context.WithCancel(ctx)
	for i, kind := range kinds {
		counted, play := new(tally), kind.script()
		s.tallies[kind.Name] = counted
		for range (connections + i) / len(kinds) {
			s.running.Go(func() {
				for ctx.Err() == nil {
					target.visit(ctx, counted, play)
					pause(ctx, time.Second) // as a real client backs off
				}
			})
		}
	}
	return s
}

// Counts returns the figures so far.
func (s *Swarm) Counts(kind Kind) Counts {
	t := s.tallies[kind.Name]
	return Counts{t.connected.Load(), t.answered.Load(), t.closed.Load()}
}

// Stop closes every connection.
func (s *Swarm) Stop() {
	s.stop()
	s.running.Wait()
}

func (t Target) visit(ctx context.Context, counted *tally, play script) {
	socket, err := t.dial(ctx, "tcp", t.Addr)
	if err != nil {
		return
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })()
	counted.connected.Add(1)
	if play(ctx, client{socket, counted}) != nil && ctx.Err() == nil {
		counted.closed.Add(1)
	}
}

func (t Target) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	// A thousand sockets with the kernel's own sizes would take gigabytes of this machine.
	const socketBytes = 128 << 10
	tcp := socket.(*net.TCPConn)
	if err := errors.Join(tcp.SetReadBuffer(socketBytes), tcp.SetWriteBuffer(socketBytes)); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	if t.TLS == nil {
		return socket, nil
	}
	config := t.TLS.Clone()
	config.ServerName, _, _ = net.SplitHostPort(addr)
	secured := tls.Client(socket, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return secured, nil
}

func (t Target) newClient(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(t.Addr), kgo.Dialer(t.dial),
		kgo.ProducerBatchCompression(kgo.NoCompression()))...)
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// client is one connection of the swarm.
type client struct {
	net.Conn
	tally *tally
}

func frameOf(version int16, request kmsg.Request) []byte {
	request.SetVersion(version)
	return new(kmsg.RequestFormatter).AppendRequest(nil, request, 1)
}

func (c client) send(frame []byte) error {
	_, err := c.Write(frame)
	return err
}

// ask sends a request, and reads past its answer.
func (c client) ask(frame []byte) error {
	var size uint32
	err := c.send(frame)
	if err == nil {
		err = binary.Read(c, binary.BigEndian, &size)
	}
	if err == nil {
		_, err = io.CopyN(io.Discard, c, int64(size))
	}
	if err == nil {
		c.tally.answered.Add(1)
	}
	return err
}

// awaitEnd returns once the connection has ended.
func (c client) awaitEnd() error {
	_, err := io.Copy(io.Discard, c)
	return errors.Join(io.EOF, err)
}
