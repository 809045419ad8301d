package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var hostName = regexp.MustCompile(`^([\w-]+\.)*[\w-]*[A-Za-z][\w-]*\.?$`)

// splitAddress checks HOST:PORT. It looks up no name, since the network may not be up yet.
func splitAddress(text string) (host string, port uint64, err error) {
	if strings.Contains(text, "@") { // before any message can quote a password
		return "", 0, errors.New("a user and a password do not belong in an address; write only the host and port")
	}
	if _, rest, ok := strings.Cut(text, "://"); ok {
		return "", 0, fmt.Errorf("%q is a URL; write only the host and port, %q", text, strings.TrimSuffix(rest, "/"))
	}
	if _, err := strconv.ParseUint(text, 10, 16); err == nil {
		return "", 0, fmt.Errorf("%s is only a port; give the host too, as in %q", text, "127.0.0.1:"+text)
	}
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return "", 0, fmt.Errorf(`%q is not one host and port, such as "127.0.0.1:9092" or "[::1]:9092"`, text)
	}
	if port, err = strconv.ParseUint(portText, 10, 16); err != nil {
		return "", 0, fmt.Errorf("the port in %q is not a number from 0 to 65535", text)
	}
	if _, err := netip.ParseAddr(host); err != nil && host != "" && !hostName.MatchString(host) {
		return "", 0, fmt.Errorf(`%q is neither an IP address nor a host name; "0.0.0.0" stands for every interface`,
			host)
	}
	return host, port, nil
}

func isWildcard(host string) bool {
	return host == "" || net.ParseIP(host).IsUnspecified()
}

func parseListenAddress(text string) (string, error) {
	_, _, err := splitAddress(text)
	return text, err
}

func parseAdminAddress(text string) (string, error) {
	if text == "" || strings.EqualFold(text, "off") {
		return "", nil
	}
	return parseListenAddress(text)
}

func parseAdvertise(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	host, port, err := splitAddress(text)
	if err == nil && (isWildcard(host) || port == 0) {
		err = fmt.Errorf("clients cannot connect to %q; give the host and port that they reach, or remove the key",
			text)
	}
	return text, err
}

// checkPortsDiffer refuses two addresses that could not both be bound.
func (c *Config) checkPortsDiffer() error {
	type use struct{ name, address string }
	var uses []use
	for i, l := range c.Listeners {
		uses = append(uses, use{fmt.Sprint("listener ", i+1), l.Address})
	}
	uses = append(uses, use{"the admin port", c.AdminAddress})
	for i, a := range uses {
		for _, b := range uses[i+1:] {
			hostA, portA, _ := splitAddress(a.address)
			hostB, portB, _ := splitAddress(b.address)
			if portA == portB && portA != 0 && (hostA == hostB || isWildcard(hostA) || isWildcard(hostB)) {
				return fmt.Errorf("%s (%s) and %s (%s) overlap; give each a port of its own",
					a.name, a.address, b.name, b.address)
			}
		}
	}
	return nil
}

// LocalAddress returns where a client on this machine reaches the first listener.
func (c *Config) LocalAddress() string { return fromHere(c.Listeners[0].Address) }

// LocalAdminAddress returns where a client on this machine reaches the admin port.
func (c *Config) LocalAdminAddress() string { return fromHere(c.AdminAddress) }

func fromHere(address string) string {
	if host, port, err := net.SplitHostPort(address); err == nil && isWildcard(host) {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}

// CheckAddress says what is wrong with text as a host and port.
func CheckAddress(text string) error {
	_, _, err := splitAddress(text)
	return err
}
