// Package fetch serves Fetch, and the two APIs with which a consumer finds its position: ListOffsets and
// OffsetForLeaderEpoch.
//
// A Handler belongs to one connection, and reuses its buffers. It reads each partition, and if there are too few bytes
// it watches the logs and reads again. It never copies records: the response is encoded with gaps, and the connection
// sends the records into them from memory or from their files.
//
// Sessions holds the fetch sessions of all connections, under one mutex that is never held during a read.
package fetch

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/internal/broker"
	"skerry/internal/catalog"
	"skerry/protocol"
	"skerry/server/internal/conn"
	"skerry/server/internal/kafka/api"
)

type offsetHandler struct {
	catalog *catalog.Catalog
}

// Routes declares the APIs of this package.
func Routes(s *broker.State) []*api.Route {
	h := &offsetHandler{catalog: s.Catalog}
	return api.Routes(
		&api.Route{
			Key: kmsg.Fetch, MinVersion: protocol.MinFetchVersion, MaxVersion: protocol.MaxFetchVersion,
			Rights: []acl.Right{api.ReadTopic}, FirstWithStorageError: 6,
		},
		api.Serve(0, 11, h.listOffsets, api.DescribeTopic),
		api.Serve(0, 4, h.offsetForLeaderEpoch, api.DescribeTopic, api.ActAsBroker),
	)
}

// A Handler serves the Fetch requests of one connection.
type Handler struct {
	state    *broker.State
	sessions *Sessions
	client   *api.Client
	conn     *conn.Conn
	current  *requestState // nil before the first request, and after one that was too large to keep
}

// NewHandler returns the handler for a client's connection.
func NewHandler(s *broker.State, sessions *Sessions, c *api.Client) *Handler {
	return &Handler{state: s, sessions: sessions, client: c, conn: c.Conn}
}
