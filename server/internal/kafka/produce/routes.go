// Package produce serves Produce requests.
//
// A Handler belongs to one connection, and reuses its parser and buffers, so a request allocates nothing. It reads the
// request a partition at a time, passes each batch to [broker.State.Append], and encodes the response as it goes. A
// request that is too large to hold is streamed, one batch at a time.
//
// The Handler does not wait for the disk. It queues the response on the connection, to leave when the commit is
// durable, and the connection reads the next request meanwhile.
package produce

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/internal/broker"
	"skerry/protocol"
	"skerry/server/internal/conn"
	"skerry/server/internal/kafka/api"
)

// Routes declares Produce.
func Routes() []*api.Route {
	return api.Routes(&api.Route{
		Key: kmsg.Produce, MinVersion: protocol.MinProduceVersion, MaxVersion: protocol.MaxProduceVersion,
		Rights: []acl.Right{api.WriteTopic, api.WriteTransaction}, Size: api.StreamedSize, FirstWithStorageError: 4,
	})
}

// A Handler serves the Produce requests of one connection.
type Handler struct {
	state   *broker.State
	client  *api.Client
	conn    *conn.Conn
	current requestState
}

// NewHandler returns the handler for a client's connection.
func NewHandler(s *broker.State, c *api.Client) *Handler {
	return &Handler{state: s, client: c, conn: c.Conn}
}
