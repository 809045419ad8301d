package kafka

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"skerry/internal/catalog/settings"
	"skerry/internal/config"
)

// An Endpoint is a listener as Kafka's clients are told of it. It is safe for concurrent use.
type Endpoint struct {
	config.Listener // as it was at the start
	bound           *net.TCPAddr
	advertise       atomic.Pointer[string]
}

// NewEndpoint describes a listener whose socket is bound to an address.
func NewEndpoint(l config.Listener, bound *net.TCPAddr) *Endpoint {
	e := &Endpoint{Listener: l, bound: bound}
	e.SetAdvertised(l.Advertise)
	return e
}

// SetAdvertised takes effect for the connections to come.
func (e *Endpoint) SetAdvertised(address string) { e.advertise.Store(&address) }

// Advertised returns where a client is told to find the broker. By default that is the address which the client
// reached, so it stays right when DHCP moves the box.
func (e *Endpoint) Advertised(reachedHost string, reachedPort uint16) (host string, port int32) {
	advertise := *e.advertise.Load()
	if advertise == "" {
		return reachedHost, int32(reachedPort)
	}
	host, portText, _ := net.SplitHostPort(advertise) // package config has checked it
	number, _ := strconv.ParseUint(portText, 10, 16)
	return host, int32(number)
}

// StaticSettings returns the parts of the configuration that Kafka shows as settings of the broker,
// for a client that knows this broker by a host.
func StaticSettings(cfg *config.Config, endpoints []*Endpoint, host string) settings.Values {
	var listeners, advertised, protocols, mechanisms []string
	uses := map[string]int{}
	for _, e := range endpoints {
		want, bound := e.Listener, e.bound
		protocol := securityProtocol(want)
		name := protocol
		uses[protocol]++
		if uses[protocol] > 1 {
			name = fmt.Sprintf("%s_%d", protocol, uses[protocol])
		}
		configured, _, _ := net.SplitHostPort(want.Address)
		reached := configured
		if bound.IP.IsUnspecified() {
			reached = host
		}
		told, port := e.Advertised(reached, uint16(bound.Port))
		listeners = append(listeners, name+"://"+net.JoinHostPort(configured, strconv.Itoa(bound.Port)))
		advertised = append(advertised, name+"://"+net.JoinHostPort(told, strconv.Itoa(int(port))))
		protocols = append(protocols, name+":"+protocol)
		for _, m := range want.SASL {
			mechanisms = append(mechanisms, string(m))
		}
	}
	slices.Sort(mechanisms)
	values := settings.Values{
		"listeners":                        strings.Join(listeners, ","),
		"advertised.listeners":             strings.Join(advertised, ","),
		"listener.security.protocol.map":   strings.Join(protocols, ","),
		"sasl.enabled.mechanisms":          strings.Join(slices.Compact(mechanisms), ","),
		"process.roles":                    "broker,controller",
		"authorizer.class.name":            "",
		"remote.log.storage.system.enable": strconv.FormatBool(cfg.Tiering != nil),
	}
	if cfg.Access.On {
		values["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	}
	return values
}

func securityProtocol(l config.Listener) string {
	protocol := "PLAINTEXT"
	if l.TLS.Cert != "" {
		protocol = "SSL"
	}
	if len(l.SASL) > 0 {
		return "SASL_" + protocol
	}
	return protocol
}
