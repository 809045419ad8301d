package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/broker"
	"skerry/protocol"
	"skerry/server/internal/conn"
	"skerry/server/internal/kafka/api"
	"skerry/server/internal/kafka/fetch"
	"skerry/server/internal/kafka/produce"
)

const (
	// keptReplyBytes is the largest reply buffer that a connection keeps for reuse.
	keptReplyBytes = 16 << 10
	// tlsHandshake is the first two bytes of a TLS ClientHello.
	tlsHandshake = 0x1603
)

// A session serves the requests of one connection.
type session struct {
	server  *Server
	state   *broker.State
	conn    *conn.Conn
	client  *api.Client
	produce *produce.Handler
	fetch   *fetch.Handler
}

func (s *Server) newSession(c *conn.Conn, l Listener) *session {
	client := api.NewClient(s.state, &s.meters, c)
	client.BrokerHost, client.BrokerPort, client.ConnectionID = l.BrokerHost, l.BrokerPort, s.connections.Add(1)
	return &session{
		server: s, state: s.state, conn: c, client: client,
		produce: produce.NewHandler(s.state, client), fetch: fetch.NewHandler(s.state, &s.fetchSessions, client),
	}
}

// ServeRequest implements conn.Handler.
func (s *session) ServeRequest(ctx context.Context) error { return serveFrame(ctx, s.conn, s) }

// Close is called when the connection has ended.
func (s *session) Close() error {
	if s.client.OnClose != nil {
		s.client.OnClose()
	}
	return nil
}

func (s *session) accept(key, version int16, size int) (whole bool, err error) {
	r, limit := s.server.route(key), s.state.Settings().MaxRequestBytes
	if r != nil {
		limit = min(limit, r.MaxBytes(s.state.Store.Scale()))
	}
	switch {
	case size>>16 == tlsHandshake && (r == nil || size > limit):
		return false, errors.New("the client speaks TLS, and this listener does not")
	case r == nil:
		return false, fmt.Errorf("API %d (%s) is not served", key, kmsg.NameForKey(key))
	case size > limit:
		return false, protocol.OverLimit("a %s request of %d bytes is over the limit of %d", r.Name, size, limit)
	case !r.Serves(version) && r.Key != kmsg.ApiVersions:
		return false, fmt.Errorf("version %d of %s is not served, only %d to %d",
			version, r.Name, r.MinVersion, r.MaxVersion)
	}
	return r.Size != api.StreamedSize || size <= conn.SocketBytes, nil
}

func (s *session) handle(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	err := s.dispatch(ctx, header, body)
	if cap(s.client.Reply) > keptReplyBytes {
		s.client.Reply = nil
	}
	if err == nil && s.client.Throttled > 0 {
		return s.mute(ctx)
	}
	return err
}

func (s *session) dispatch(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	r := s.server.route(header.Key)
	s.client.Begin(r, header)
	if r.Key == kmsg.Produce {
		return s.produce.Serve(ctx, header, body)
	}
	// As in Kafka, a request sees the effects of all that came before it on its connection.
	if err := s.conn.Drain(); err != nil {
		return err
	}
	switch {
	case r.Key == kmsg.Fetch:
		return s.fetch.Serve(ctx, header, body)
	case !r.Serves(header.Version):
		return s.client.Respond(header, unsupportedAPIVersions(r))
	}
	return s.client.Answer(ctx, header, body)
}

// mute sends the queued replies, and then reads nothing until the client's throttle time is over. It holds no shared
// memory meanwhile. As in Kafka, the wait counts as idle time.
func (s *session) mute(ctx context.Context) error {
	delay, idle := s.client.Throttled, s.state.Settings().ConnectionMaxIdle
	s.client.Throttled = 0
	timer := time.NewTimer(min(delay, idle))
	defer timer.Stop()
	s.conn.Release()
	if err := s.conn.Drain(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
	}
	if delay > idle {
		return fmt.Errorf("its quota throttles it for %v, which is longer than connections.max.idle.ms", delay)
	}
	return nil
}
