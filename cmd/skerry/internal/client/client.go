// Package client is the command line's side of the Kafka protocol. It finds
// the broker, administers topics and groups, and words each failure for people.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/cmd/skerry/internal/display"
	"skerry/internal/clientauth"
	"skerry/internal/config"
)

// Target says which broker to talk to. The first of these that is set wins:
// Broker, ConfigFile, $SKERRY_BROKER, and the file that `skerry serve` would read.
type Target struct {
	Broker     string
	ConfigFile string
	Admin      string        // its admin port, which only Rebalances needs
	Timeout    time.Duration // for each answer
	Login      Login
}

// resolve returns the broker's address, where it came from, and what is known of it.
func (t Target) resolve() (address, origin string, p port, err error) {
	address, origin = t.Broker, "--broker"
	if address == "" && t.ConfigFile == "" {
		address, origin = os.Getenv("SKERRY_BROKER"), "SKERRY_BROKER"
	}
	if address != "" {
		if err := config.CheckAddress(address); err != nil {
			return "", "", p, fmt.Errorf("%s: %w", origin, err)
		}
		return address, "from " + origin, p, nil
	}
	c, err := config.Load(cmp.Or(t.ConfigFile, config.Find()), config.Overrides{})
	switch {
	case err != nil:
		return "", "", p, fmt.Errorf("%w\nthe broker's address comes from that file; mend it, or pass --broker HOST:PORT", err)
	case c.Source == "":
		return c.LocalAddress(), "the default", p, nil
	}
	return c.LocalAddress(), "from " + c.Source, port{c.Listeners[0].TLS.Cert, c.Listeners[0].SASL}, nil
}

// A Client is a connection to a broker that has answered.
type Client struct {
	Timeout time.Duration

	address     string
	credentials *clientauth.Credentials
	cluster     atomic.Bool // there are several brokers
	kafka       *kgo.Client
	admin       *kadm.Client
}

// Dial connects, and fails at once if nothing listens.
func Dial(ctx context.Context, t Target) (*Client, error) {
	address, origin, p, err := t.resolve()
	if err != nil {
		return nil, err
	}
	c := &Client{Timeout: t.Timeout, address: address}
	options, err := t.Login.options()
	if err != nil {
		return nil, err
	}
	if c.credentials, err = load(options, p); err != nil {
		return nil, err
	}
	if c.kafka, err = c.NewKafkaClient(); err != nil {
		return nil, err
	}
	c.admin = kadm.NewClient(c.kafka)

	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	// Asking the seed directly skips the retries that would hide a refusal.
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	metadata, err := request.RequestWith(ctx, c.kafka.SeedBrokers()[0])
	if err != nil {
		c.Close()
		if why := whyRefused(err, c.credentials); why != "" {
			return nil, fmt.Errorf("cannot use the broker at %s (%s): %s", address, origin, why)
		}
		return nil, fmt.Errorf("no broker answers at %s (%s): %s", address, origin, c.whyNoAnswer(err))
	}
	c.cluster.Store(len(metadata.Brokers) > 1)
	return c, nil
}

func (c *Client) whyNoAnswer(err error) string {
	network, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return "connection refused; start one with `skerry serve`, or pass --broker HOST:PORT"
	case isTimeout(err):
		return fmt.Sprintf("nothing came within %v; check the address, or raise --timeout", c.Timeout)
	case errors.Is(err, context.Canceled):
		return "interrupted"
	case isNetwork && network.Op == "dial":
		return fmt.Sprintf("%v; check the address", network.Err)
	}
	return "it hung up; if it needs TLS or a login, see --tls and --user, and use the address under [[listener]], not [admin]"
}

func isTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

// Close closes the connection.
func (c *Client) Close() { c.kafka.Close() }

// NewKafkaClient returns another client of the same broker, to produce or consume with.
func (c *Client) NewKafkaClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(c.credentials.SASLOptions(), []kgo.Opt{
		kgo.Dialer(c.dial),
		kgo.SeedBrokers(c.address),
		kgo.ClientID("skerry"),
		kgo.DisableClientMetrics(),
		kgo.RequestTimeoutOverhead(max(c.Timeout, time.Second)),
		kgo.MetadataMinAge(100 * time.Millisecond),
	}, options)...)
}

// dial keeps to the address that worked when there is only one broker. The one that it
// advertises may be reachable only from outside the box. TLS checks the name that is dialled.
func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !c.cluster.Load() {
		address = c.address
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return c.credentials.Secure(new(net.Dialer).DialContext)(ctx, network, address)
}

// Explain words an error of the connection, and leaves others as they are.
func (c *Client) Explain(err error) error {
	_, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case isTimeout(err):
		return fmt.Errorf("the broker at %s did not answer within %v; see its log, or raise --timeout", c.address, c.Timeout)
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted")
	case isNetwork:
		return fmt.Errorf("lost the broker at %s: %s", c.address, err.Error())
	}
	return err
}

// refusal prefers the broker's own message to the general text of its error code.
func refusal(err error, message string) error {
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		return err
	}
	return fmt.Errorf("%s (%s)", display.Text(strings.TrimSuffix(cmp.Or(message, code.Description), ".")), code.Message)
}
