package client

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"skerry/cmd/skerry/internal/systemd"
	"skerry/internal/auth/sasl"
	"skerry/internal/config"
)

// ErrNoAdminPort says that the admin port is off.
var ErrNoAdminPort = errors.New("the broker's configuration has no admin port")

// Target says which broker to talk to. The first of these that is set wins:
// Broker, ConfigFile, $SKERRY_BROKER, and the file that `skerry serve` would read.
type Target struct {
	Broker     string // several addresses have commas between them
	ConfigFile string
	Admin      string        // its admin port
	Timeout    time.Duration // for each answer
	Login      Login
}

// A port is an address to try, and what the configuration says of it, if it came from there.
type port struct {
	address    string
	origin     string // for people
	source     string // the configuration's file
	cert       string
	mechanisms []sasl.Mechanism
}

func (t Target) config() (*config.Config, error) {
	return config.Load(cmp.Or(t.ConfigFile, config.Find()), config.Overrides{})
}

// configAdvice says what to do about a configuration that did not load.
func configAdvice(err error) string {
	if errors.Is(err, fs.ErrPermission) {
		return "use sudo"
	}
	return "fix it"
}

// named returns the brokers from the flag or the environment variable, and the name of that source.
func (t Target) named() (addresses, origin string) {
	if t.Broker != "" || t.ConfigFile != "" {
		return t.Broker, "--broker"
	}
	return os.Getenv("SKERRY_BROKER"), "SKERRY_BROKER"
}

// listeners returns where to look for the broker, in order.
func (t Target) listeners() (ports []port, err error) {
	if addresses, origin := t.named(); addresses != "" {
		for address := range strings.SplitSeq(addresses, ",") {
			address = strings.TrimSpace(address)
			if err := config.CheckAddress(address); err != nil {
				return nil, fmt.Errorf("%s: %w", origin, err)
			}
			ports = append(ports, port{address: address, origin: "from " + origin})
		}
		return ports, nil
	}
	c, err := t.config()
	if err != nil {
		return nil, fmt.Errorf("%w\nthe broker's address comes from that file; %s, or pass --broker HOST:PORT",
			err, configAdvice(err))
	}
	first := c.Listeners[0]
	p := port{
		address: c.LocalAddress(), origin: "the default", source: c.Source, cert: first.TLS.Cert,
		mechanisms: first.SASL,
	}
	if c.Source != "" {
		p.origin = "from " + c.Source
	}
	return []port{p}, nil
}

// adminPort returns the admin port, whose address may begin with a scheme. The
// configuration gives it only if that is the configuration of the broker in use.
func (t Target) adminPort() (port, error) {
	c, unreadable := t.config()
	address := cmp.Or(t.Admin, os.Getenv("SKERRY_ADMIN"))
	switch broker, _ := t.named(); {
	case address != "":
	case broker != "" && (unreadable != nil || c.LocalAddress() != broker):
		return port{}, errors.New("pass the broker's admin port with --admin HOST:PORT")
	case unreadable != nil:
		return port{}, fmt.Errorf("%w\nthe admin port's address comes from that file; %s, or pass --admin HOST:PORT",
			unreadable, configAdvice(unreadable))
	case c.AdminAddress == "":
		return port{}, ErrNoAdminPort
	default:
		address = c.LocalAdminAddress()
	}
	p := port{address: address}
	_, hostPort := splitScheme(address)
	if unreadable == nil && c.LocalAdminAddress() == hostPort {
		p.source, p.cert = c.Source, c.AdminTLS.Cert
	}
	return p, config.CheckAddress(hostPort)
}

// splitScheme takes off the http:// or https:// of an admin port that differs in TLS from the listener.
func splitScheme(address string) (scheme, rest string) {
	if scheme, rest, _ := strings.Cut(address, "://"); scheme == "http" || scheme == "https" {
		return scheme, strings.TrimSuffix(rest, "/")
	}
	return "", address
}

// adviceIfAbsent says what to do when nothing listens at the port.
func (p port) adviceIfAbsent() string {
	if systemd.Manages(p.source) {
		return "see `systemctl status skerry`"
	}
	return "start one with `skerry serve`"
}
