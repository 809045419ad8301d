package server

import (
	"net"
	"strconv"

	"skerry/internal/config"
)

// advertised is by default the address that a client reached, which stays right when DHCP moves the box.
func (l *listener) advertised(reachedHost string, reachedPort uint16) (host string, port int32) {
	advertise := *l.advertise.Load()
	if advertise == "" {
		return reachedHost, int32(reachedPort)
	}
	host, portText, _ := net.SplitHostPort(advertise) // config has checked it
	number, _ := strconv.ParseUint(portText, 10, 16)
	return host, int32(number)
}

// readvertise takes effect for the connections to come. A listener that has moved waits for the restart that it needs.
func (p *ports) readvertise(next *config.Config) {
	for i, l := range p.kafka {
		if i < len(next.Listeners) && next.Listeners[i].Address == l.address {
			l.advertise.Store(&next.Listeners[i].Advertise)
		}
	}
}
