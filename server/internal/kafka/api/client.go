package api

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker"
	"skerry/protocol"
	"skerry/server/internal/conn"
)

// A Client is one connection as a handler sees it. Only the connection's goroutine uses it.
type Client struct {
	broker.Caller
	Conn *conn.Conn
	// ConnectionID is unique among a server's connections, and counts from 1.
	ConnectionID uint64
	// BrokerHost and BrokerPort are where the client is told to find this broker.
	BrokerHost string
	BrokerPort int32
	// Reply is the buffer that responses are encoded in. The next request reuses it.
	Reply []byte
	// Release frees the request's memory. A handler calls it before it waits for long.
	Release func()
	// OnClose, if a handler has set it, is called when the connection ends.
	OnClose func()

	state         *broker.State
	meters        *Meters
	route         *Route // of the current request
	buildingLarge bool   // The request holds route.largeAnswers.
}

// NewClient returns an anonymous client.
func NewClient(state *broker.State, meters *Meters, c *conn.Conn) *Client {
	return &Client{
		Caller: state.NewCaller(c.RemoteAddr().Addr()), Conn: c, Release: c.Release, state: state, meters: meters,
	}
}

// Begin starts a request, and counts it.
func (c *Client) Begin(route *Route, header protocol.RequestHeader) {
	if string(header.ClientID) != c.ID {
		c.ID = string(header.ClientID)
	}
	c.route, c.API = route, route.Name
	c.meters.requests[route.Key].Add(1)
}

// A Sender is a response that writes itself to the connection, because it is too large to encode in memory.
type Sender interface {
	Send(c *Client, header protocol.RequestHeader) error
}

// Answer decodes the current request within its route's limits, calls the route's handler, and sends the response.
func (c *Client) Answer(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	defer c.EndLargeAnswer()
	request, err := c.decode(header, body)
	if err == nil && c.route.isLarge != nil && c.route.isLarge(request, len(body)) {
		err = c.route.largeAnswers.Acquire(ctx, 1)
		c.buildingLarge = err == nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.route.Name, err)
	}
	response := c.route.handle(ctx, c, request)
	response.SetVersion(header.Version)
	if sender, ok := response.(Sender); ok {
		return sender.Send(c, header)
	}
	return c.Respond(header, response)
}

func (c *Client) decode(header protocol.RequestHeader, body []byte) (kmsg.Request, error) {
	cost, err := protocol.DecodeCost(header, body)
	if err == nil {
		err = c.Conn.Charge(cost)
	}
	if err != nil {
		return nil, err
	}
	request, err := protocol.DecodeRequest(header, body)
	if err != nil || c.route.entries == nil {
		return request, err
	}
	if n, limit := c.route.entries(request), c.Scaled(MaxEntries); n > limit {
		return nil, protocol.OverLimit(
			"the request names %d topics, partitions or resources, and the limit is %d", n, limit)
	}
	return request, nil
}

// Respond sends a response, in the version that the response has been given.
func (c *Client) Respond(header protocol.RequestHeader, response kmsg.Response) error {
	c.noteErrors(response)
	if c.Reply = protocol.AppendResponse(c.Reply[:0], header.CorrelationID, response); c.Reply == nil {
		return fmt.Errorf("the %s response cannot be encoded in version %d", c.route.Name, header.Version)
	}
	c.EndLargeAnswer()
	return c.Conn.Send(c.Reply, nil)
}

// EndLargeAnswer lets the API's next large answer be built. A handler calls it early if it is about to wait.
func (c *Client) EndLargeAnswer() {
	if c.buildingLarge {
		c.buildingLarge = false
		c.route.largeAnswers.Release(1)
	}
}
