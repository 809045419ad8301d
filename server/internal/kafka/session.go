package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/acl"
	"skerry/protocol"
	"skerry/server/internal/conn"
)

const (
	// A Produce request is streamed past wholeProduceBytes.
	wholeProduceBytes = conn.SocketBytes
	// keptReplyBytes is the largest reply buffer that a connection keeps for reuse.
	keptReplyBytes = 16 << 10
	tlsHandshake   = 0x1603
)

var coreRoutes = []route{
	{key: kmsg.Produce, min: protocol.MinProduceVersion, max: protocol.MaxProduceVersion, rule: []acl.Right{writeTopic, writeTransaction}},
	{key: kmsg.Fetch, min: protocol.MinFetchVersion, max: protocol.MaxFetchVersion, rule: []acl.Right{readTopic}},
	serve(0, 11, (*Broker).listOffsets, describeTopic),
	serve(0, 5, (*Broker).apiVersions, noRight),
	serve(0, 5, (*Broker).initProducerID, writeTransaction, writeTopic, writeIdempotently),
	serve(0, 4, (*Broker).offsetForLeaderEpoch, describeTopic, actAsBroker),
}

// session is the handler of one connection, and the memory that its requests reuse.
type session struct {
	*Broker
	conn   *conn.Conn
	client Client
	reply  []byte

	producing producing
	fetching  *fetching
	// fetchedTopic is the last one that a Fetch named.
	fetchedTopic string
}

// newSession returns the handler for a connection, whose client is told to find the broker at host and port.
func (b *Broker) newSession(c *conn.Conn, host string, port int32) *session {
	client := Client{
		Caller: b.NewCaller(c.RemoteAddr().Addr()), BrokerHost: host, BrokerPort: port,
		release: c.Release, connection: b.connections.Add(1),
	}
	s := &session{Broker: b, conn: c, client: client}
	s.client.responded = s.responded
	return s
}

// ServeRequest implements conn.Handler.
func (s *session) ServeRequest(ctx context.Context) error { return serveFrame(ctx, s.conn, s) }

func (s *session) accept(key, version int16, size int) (whole bool, err error) {
	r, limit := findRoute(key), s.settings().MaxRequestBytes
	if key != int16(kmsg.Produce) {
		limit = min(limit, s.maxRequestBytes(kmsg.Key(key)))
	}
	switch {
	case size>>16 == tlsHandshake && size > limit:
		return false, errors.New("the client speaks TLS, and this listener does not")
	case r == nil:
		return false, fmt.Errorf("API %d (%s) is not served", key, kmsg.NameForKey(key))
	case size > limit:
		return false, protocol.OverLimit("a %s request of %d bytes is over the limit of %d", r.key.Name(), size, limit)
	case (version < r.min || version > r.max) && r.key != kmsg.ApiVersions:
		return false, fmt.Errorf("version %d of %s is not served, only %d to %d", version, r.key.Name(), r.min, r.max)
	}
	return r.key != kmsg.Produce || size <= wholeProduceBytes, nil
}

func (s *session) handle(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	err := s.dispatch(ctx, header, body)
	if cap(s.reply) > keptReplyBytes {
		s.reply = nil
	}
	if err == nil && s.client.Throttled > 0 {
		return s.mute(ctx)
	}
	return err
}

func (s *session) dispatch(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	if string(header.ClientID) != s.client.ID {
		s.client.ID = string(header.ClientID)
	}
	s.traffic.requests[header.Key].Add(1)
	s.client.api, s.client.API = kmsg.Key(header.Key), kmsg.NameForKey(header.Key)
	if header.Key == int16(kmsg.Produce) {
		err := s.produce(ctx, header, body)
		s.producing.forget()
		return err
	}
	// As in Kafka, a request sees the effects of all that came before it on its connection.
	if err := s.conn.Drain(); err != nil {
		return err
	}
	if header.Key == int16(kmsg.Fetch) {
		return s.fetch(ctx, header, body)
	}
	defer s.client.endTurn()
	response, err := s.answer(ctx, header, body)
	if err != nil {
		return fmt.Errorf("%s: %w", kmsg.NameForKey(header.Key), err)
	}
	if fetched, is := response.(*shareFetched); is {
		return s.sendShareFetched(header, fetched)
	}
	if list, is := response.(listAnswer); is {
		return s.sendList(header, list)
	}
	s.responded(response)
	if s.reply = protocol.AppendResponse(s.reply[:0], header.CorrelationID, response); s.reply == nil {
		return fmt.Errorf("the %s response cannot be encoded in version %d", kmsg.NameForKey(header.Key), header.Version)
	}
	s.client.endTurn()
	return s.conn.Send(s.reply, nil)
}

func (s *session) answer(ctx context.Context, header protocol.RequestHeader, body []byte) (kmsg.Response, error) {
	r := findRoute(header.Key)
	if header.Version < r.min || header.Version > r.max {
		return unsupportedAPIVersions(r), nil
	}
	cost, err := protocol.DecodeCost(header, body)
	if err == nil {
		err = s.conn.Charge(cost)
	}
	if err != nil {
		return nil, err
	}
	request, err := protocol.DecodeRequest(header, body)
	if err == nil {
		err = s.checkWidth(request)
	}
	if err == nil && mayAnswerAtLength(request, len(body)) {
		s.client.turn, err = s.answerTurns.take(ctx, header.Key)
	}
	if err != nil {
		return nil, err
	}
	response := r.handle(s.Broker, ctx, &s.client, request)
	response.SetVersion(header.Version)
	return response, nil
}
