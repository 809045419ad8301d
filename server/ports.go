package server

import (
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"

	"skerry/internal/config"
)

// ports are the broker's listening sockets.
type ports struct {
	kafka []*listener
	admin *net.TCPListener
}

type listener struct {
	socket    *net.TCPListener
	address   string // as configured
	advertise atomic.Pointer[string]
}

func (p *ports) listen(cfg *config.Config) (err error) {
	for _, want := range cfg.Listeners {
		l := &listener{address: want.Address}
		l.advertise.Store(&want.Advertise)
		if l.socket, err = listen(want.Address, "--listen or [[listener]] address"); err != nil {
			return err
		}
		p.kafka = append(p.kafka, l)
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

// close closes whatever its server has not.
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

// shareDescriptors divides the process's limit, so that connections cannot take what storage needs.
func shareDescriptors(wantConnections int) (files, connections int) {
	const maxFiles = 12_000
	available := availableDescriptors()
	connections = min(wantConnections, available*3/4)
	return min(available-connections, maxFiles), connections
}

func availableDescriptors() int {
	const spare = 128
	limit := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return max(int(min(limit.Cur, 1<<30))-spare, 2)
}
