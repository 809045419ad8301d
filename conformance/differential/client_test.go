//go:build conformance

package differential

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// patience is how long a broker may take over anything. Nothing is meant to come near it.
const patience = 2 * time.Minute

var (
	runs      atomic.Int64
	formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("differential"))
)

type api struct {
	key     kmsg.Key
	version int16
}

// noAPI marks a step that is not a response.
var noAPI = api{key: -1}

func (a api) String() string { return fmt.Sprintf("%s v%d", a.key.Name(), a.version) }

// step is one thing that a client saw.
type step struct {
	name string
	api  api
	seen *node
}

// client plays one scenario against one broker.
type client struct {
	broker *broker
	// prefix begins the name of every topic and group of this run, so that runs can share a broker.
	prefix   string
	versions map[kmsg.Key]int16
	// translate sends versions that Kafka lacks as the oldest that it has, and converts the answers back.
	translate bool
	// user is who new connections log in as, on a guarded broker.
	user string

	began     time.Time
	conn      *connection
	superConn *connection
	all       []net.Conn
	aliases   map[string]string
	steps     []step
}

// abort is what a client panics with to end its scenario.
type abort struct{ error }

// play returns what a client sees in a scenario.
func play(b *broker, setUp, scenario func(*client)) (steps []step, err error) {
	c := &client{
		broker: b, prefix: fmt.Sprintf("run%06d-", runs.Add(1)), began: time.Now(), user: superUser,
		versions: map[kmsg.Key]int16{}, aliases: map[string]string{},
	}
	defer func() {
		for _, conn := range c.all {
			conn.Close()
		}
		switch failure := recover().(type) {
		case nil:
		case abort:
			steps, err = c.steps, failure.error
		default:
			panic(failure)
		}
	}()
	if setUp != nil {
		setUp(c)
	}
	scenario(c)
	return c.steps, nil
}

func (c *client) must(err error) {
	if err != nil {
		panic(abort{err})
	}
}

func (c *client) name(short string) string { return c.prefix + short }

// use chooses the version of later requests. The default is the newest that both brokers serve.
func (c *client) use(key kmsg.Key, version int16) { c.versions[key] = version }

func (c *client) version(key kmsg.Key) int16 {
	if version, ok := c.versions[key]; ok {
		return version
	}
	return shared(key).max
}

// ask sends a request, and notes the response for comparison.
func (c *client) ask(name string, request kmsg.Request) kmsg.Response {
	return c.connection().send(request).note(name)
}

// quietly sends a request whose response is not compared.
func (c *client) quietly(request kmsg.Request) kmsg.Response {
	response, closed := c.connection().send(request).receive()
	if closed {
		c.must(fmt.Errorf("the connection closed on %T", request))
	}
	return response
}

// park sends a request that the broker may hold, on a connection of its own.
func (c *client) park(request kmsg.Request) pending { return c.dial().send(request) }

// observe notes a fact that the scenario has worked out.
func (c *client) observe(name string, fact any) {
	c.steps = append(c.steps, step{name: name, api: noAPI, seen: &node{value: c.normalText(fmt.Sprint(fact))}})
}

func (c *client) until(what string, holds func() bool) {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.must(fmt.Errorf("gave up waiting until %s", what))
		}
	}
}

// settle waits until Kafka's broker has applied all that its controller has
// accepted. It applies changes in order, but shows each before it is fully in
// effect, so it takes two markers. The quota of a client id that nobody has serves.
func (c *client) settle() {
	for range 2 {
		marker := float64(runs.Add(1))
		c.quietly(&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: &c.prefix}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: marker}},
		}}})
		describe := &kmsg.DescribeClientQuotasRequest{
			Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "client-id", Match: &c.prefix}},
		}
		c.until("Kafka has applied the change", func() bool {
			entries := c.quietly(describe).(*kmsg.DescribeClientQuotasResponse).Entries
			return len(entries) == 1 && entries[0].Values[0].Value == marker
		})
	}
}

// change is ask for a request that alters topics or settings.
func (c *client) change(name string, request kmsg.Request) kmsg.Response {
	response := c.ask(name, request)
	if c.broker.lags {
		c.settle()
	}
	return response
}

type connection struct {
	net.Conn
	client *client
	sent   int32
}

func (c *client) connection() *connection {
	if c.conn == nil {
		c.conn = c.dial()
	}
	return c.conn
}

func (c *client) dial() *connection {
	conn, err := net.Dial("tcp", c.broker.addr)
	c.must(err)
	c.all = append(c.all, conn)
	dialled := &connection{Conn: conn, client: c}
	if c.broker.guarded {
		dialled.logIn(c.user)
	}
	return dialled
}

// pending is a request whose response has not been read.
type pending struct {
	conn          *connection
	correlationID int32
	api           api
	response      kmsg.Response
}

func (conn *connection) send(request kmsg.Request) pending {
	c, key := conn.client, kmsg.Key(request.Key())
	request.SetVersion(c.version(key))
	if c.translate && request.GetVersion() < shared(key).min {
		older := request
		request = key.Request()
		request.SetVersion(older.GetVersion())
		c.must(request.ReadFrom(older.AppendTo(nil)))
		request.SetVersion(shared(key).min)
	}
	return conn.sendFrame(formatter.AppendRequest(nil, request, 0), api{key, c.version(key)}, request.ResponseKind())
}

// sendFrame sends any bytes that are long enough to hold a correlation id.
func (conn *connection) sendFrame(frame []byte, as api, response kmsg.Response) pending {
	conn.sent++
	binary.BigEndian.PutUint32(frame[8:], uint32(conn.sent))
	conn.SetDeadline(time.Now().Add(patience))
	_, _ = conn.Write(frame) // a closed connection shows when reading
	return pending{conn, conn.sent, as, response}
}

func (p pending) note(name string) kmsg.Response {
	c := p.conn.client
	response, closed := p.receive()
	seen := &node{value: "closed"}
	if !closed {
		seen = c.describe(response)
	}
	c.steps = append(c.steps, step{name, p.api, seen})
	return response
}

func (p pending) receive() (response kmsg.Response, closed bool) {
	c := p.conn.client
	var header struct{ Size, CorrelationID int32 }
	if err := binary.Read(p.conn, binary.BigEndian, &header); errors.Is(err, os.ErrDeadlineExceeded) {
		c.must(fmt.Errorf("no answer to %s", p.api))
	} else if err != nil {
		if c.conn == p.conn {
			c.conn = nil
		}
		return p.response, true
	}
	if header.CorrelationID != p.correlationID {
		c.must(fmt.Errorf("%s: got the answer to request %d, want %d", p.api, header.CorrelationID, p.correlationID))
	}
	body := make([]byte, header.Size-4)
	_, err := io.ReadFull(p.conn, body)
	c.must(err)
	if p.response.IsFlexible() && p.api.key != kmsg.ApiVersions {
		body = body[1:] // no tags
	}
	c.must(p.response.ReadFrom(body))
	// kmsg forgives bytes after the end, and drops tags that hold a default.
	if again := p.response.AppendTo(nil); !slices.Equal(again, body) && !c.broker.lags {
		c.must(fmt.Errorf("%s: the response is not in canonical form:\n%x\n%x", p.api, body, again))
	}
	if c.translate && p.api.version < p.response.GetVersion() {
		return c.downgrade(p.response, p.api), false
	}
	return p.response, false
}

// downgrade says a response in an older version's terms.
func (c *client) downgrade(newer kmsg.Response, to api) kmsg.Response {
	switch newer := newer.(type) {
	case *kmsg.ListOffsetsResponse:
		for _, topic := range newer.Topics {
			for i, partition := range topic.Partitions {
				if partition.Offset >= 0 {
					topic.Partitions[i].OldStyleOffsets = []int64{partition.Offset}
				}
			}
		}
	case *kmsg.DescribeConfigsResponse:
		for _, resource := range newer.Resources {
			for i, config := range resource.Configs {
				resource.Configs[i].IsDefault = config.Source == kmsg.ConfigSourceDefaultConfig
			}
		}
	}
	older := to.key.Response()
	older.SetVersion(to.version)
	newer.SetVersion(to.version)
	c.must(older.ReadFrom(newer.AppendTo(nil)))
	return older
}
