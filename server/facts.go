package server

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"skerry/internal/catalog/settings"
	"skerry/internal/config"
)

// facts words the configuration as Kafka's settings, for a client that knows this broker by a host.
func (b *Broker) facts(host string) settings.Values {
	var listeners, advertised, protocols, mechanisms []string
	uses := map[string]int{}
	for i, l := range b.ports.kafka {
		want, bound := b.cfg.Listeners[i], l.socket.Addr().(*net.TCPAddr)
		protocol := securityProtocol(want)
		name := protocol
		if uses[protocol]++; uses[protocol] > 1 {
			name = fmt.Sprintf("%s_%d", protocol, uses[protocol])
		}
		configured, _, _ := net.SplitHostPort(want.Address)
		reached := configured
		if bound.IP.IsUnspecified() {
			reached = host
		}
		told, port := l.advertised(reached, uint16(bound.Port))
		listeners = append(listeners, name+"://"+net.JoinHostPort(configured, strconv.Itoa(bound.Port)))
		advertised = append(advertised, name+"://"+net.JoinHostPort(told, strconv.Itoa(int(port))))
		protocols = append(protocols, name+":"+protocol)
		for _, m := range want.SASL {
			mechanisms = append(mechanisms, string(m))
		}
	}
	slices.Sort(mechanisms)
	facts := settings.Values{
		"listeners":                        strings.Join(listeners, ","),
		"advertised.listeners":             strings.Join(advertised, ","),
		"listener.security.protocol.map":   strings.Join(protocols, ","),
		"sasl.enabled.mechanisms":          strings.Join(slices.Compact(mechanisms), ","),
		"process.roles":                    "broker,controller",
		"authorizer.class.name":            "",
		"remote.log.storage.system.enable": strconv.FormatBool(b.node.Bucket != nil),
	}
	if b.cfg.Access.On {
		facts["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	}
	return facts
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
