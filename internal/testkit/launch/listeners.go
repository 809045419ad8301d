package launch

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"

	"skerry/internal/auth/certs"
)

// A Listener is a further port of a broker, beside the open one at Broker.Addr.
type Listener struct {
	Name      string      // in lower case; Broker.Addrs has the address under it
	TLS       certs.Files // with a CA, mutual TLS
	SASL      []string
	Advertise string // if not its own address
	// PlainUsers are the passwords for Kafka's PLAIN, which knows nothing of the users that clients make.
	PlainUsers map[string]string
}

func (b *Broker) reserve(listeners []Listener) error {
	b.Addrs = map[string]string{}
	for _, l := range listeners {
		port, err := ReservePort()
		if err != nil {
			return fmt.Errorf("reserve a port: %w", err)
		}
		b.ports, b.Addrs[l.Name] = append(b.ports, port), port.Addr
	}
	return nil
}

// skerryListeners returns the end of a broker.toml. The first listener is the one that --listen moves.
func (b *Broker) skerryListeners(listeners []Listener) string {
	if len(listeners) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString("\n[[listener]]\n")
	for _, l := range listeners {
		text.WriteString("[[listener]]\n")
		for key, value := range map[string]string{
			"address": b.Addrs[l.Name], "advertise": l.Advertise,
			"sasl": strings.Join(l.SASL, ","), "tls_cert": l.TLS.Cert, "tls_key": l.TLS.Key, "tls_client_ca": l.TLS.CA,
		} {
			if value != "" {
				fmt.Fprintf(&text, "%s = %q\n", key, value)
			}
		}
	}
	return text.String()
}

func (b *Broker) addKafkaListener(properties map[string]string, l Listener) error {
	set := func(key, value string) { properties["listener.name."+l.Name+"."+key] = value }
	protocol := "PLAINTEXT"
	if l.TLS.Cert != "" {
		protocol = "SSL"
		set("ssl.keystore.type", "PEM")
	}
	if l.TLS.CA != "" {
		set("ssl.truststore.type", "PEM")
		set("ssl.client.auth", "required")
	}
	for key, path := range map[string]string{
		"ssl.keystore.certificate.chain": l.TLS.Cert, "ssl.keystore.key": l.TLS.Key,
		"ssl.truststore.certificates": l.TLS.CA,
	} {
		if path == "" {
			continue
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		set(key, strings.ReplaceAll(string(text), "\n", `\n`))
	}
	if len(l.SASL) > 0 {
		protocol = "SASL_" + protocol
		set("sasl.enabled.mechanisms", strings.Join(l.SASL, ","))
	}
	for _, mechanism := range l.SASL {
		set(strings.ToLower(mechanism)+".sasl.jaas.config", l.loginModule(mechanism))
	}
	name := strings.ToUpper(l.Name)
	properties["listeners"] += "," + name + "://" + b.Addrs[l.Name]
	properties["advertised.listeners"] = cmp.Or(properties["advertised.listeners"],
		"PLAINTEXT://"+b.Addr) + "," + name + "://" + cmp.Or(l.Advertise, b.Addrs[l.Name])
	properties["listener.security.protocol.map"] += "," + name + ":" + protocol
	return nil
}

func (l Listener) loginModule(mechanism string) string {
	if mechanism != "PLAIN" {
		return "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	}
	words := []string{"org.apache.kafka.common.security.plain.PlainLoginModule required"}
	for user, password := range l.PlainUsers {
		words = append(words, "user_"+user+"="+strconv.QuoteToASCII(password))
	}
	return strings.Join(words, " ") + ";"
}
