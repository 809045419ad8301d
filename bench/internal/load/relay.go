package load

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
)

// relayBytes lets a relay move a whole batch at a time.
const relayBytes = 256 << 10

// OverTLS runs work with an address whose connections reach a broker's TLS listener.
// The loads, which use raw sockets, then serve for TLS as they are.
func OverTLS(ctx context.Context, broker string, config *tls.Config, work func(addr string) error) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer listener.Close()
	defer cancel()
	running.Go(func() {
		for {
			plain, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { relay(ctx, plain, broker, config) })
		}
	})
	return work(listener.Addr().String())
}

// relay passes on a failure by closing the load's connection.
func relay(ctx context.Context, plain net.Conn, broker string, config *tls.Config) {
	defer plain.Close()
	secured, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", broker)
	if err != nil {
		return
	}
	defer secured.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pass := func(to io.Writer, from io.Reader) {
		defer cancel()
		// The wrappers hide ReadFrom and WriteTo, which would use a small buffer of their own.
		_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, relayBytes))
	}
	go pass(secured, plain)
	go pass(plain, secured)
	<-ctx.Done()
}
