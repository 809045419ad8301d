package server

import (
	"errors"
	"fmt"
	"net"

	"skerry/internal/auth/certs"
	"skerry/internal/config"
	"skerry/server/internal/kafka"
)

// ports are the broker's listening sockets.
type ports struct {
	kafka    []*listener
	admin    *net.TCPListener
	adminTLS *certs.Server // nil without TLS
}

func (b *Broker) listen() error {
	b.stops.addCloser(b.ports.close)
	return b.ports.listen(b.cfg)
}

func (p *ports) listen(cfg *config.Config) (err error) {
	for _, want := range cfg.Listeners {
		socket, err := listen(want.Address, "--listen or [[listener]] address")
		if err != nil {
			return err
		}
		p.kafka = append(p.kafka,
			&listener{Endpoint: kafka.NewEndpoint(want, socket.Addr().(*net.TCPAddr)), socket: socket})
	}
	if cfg.AdminAddress != "" {
		p.admin, err = listen(cfg.AdminAddress, "--admin or [admin] address")
	}
	return err
}

func listen(address, setting string) (*net.TCPListener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	var socket *net.TCPListener
	if err == nil {
		socket, err = net.ListenTCP("tcp", resolved)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s", err, setting)
	}
	return socket, nil
}

// readvertise skips a listener whose address has changed, which takes a restart.
func (p *ports) readvertise(next *config.Config) {
	for i, l := range p.kafka {
		if i < len(next.Listeners) && next.Listeners[i].Address == l.Address {
			l.SetAdvertised(next.Listeners[i].Advertise)
		}
	}
}

// close skips the admin port if its server has closed it.
func (p *ports) close() (failures error) {
	sockets := []*net.TCPListener{p.admin}
	for _, l := range p.kafka {
		sockets = append(sockets, l.socket)
	}
	for _, socket := range sockets {
		if socket == nil {
			continue
		}
		if err := socket.Close(); !errors.Is(err, net.ErrClosed) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

func isLoopback(socket *net.TCPListener) bool { return socket.Addr().(*net.TCPAddr).IP.IsLoopback() }
