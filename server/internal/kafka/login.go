package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"skerry/internal/auth/certs"
	"skerry/internal/auth/sasl"
	"skerry/protocol"
	"skerry/server/internal/conn"
)

// minReloginInterval keeps a client from spending the broker's CPU on logins. Kafka has the same interval.
const minReloginInterval = time.Second

// noMechanism is the label for logins that fail before a mechanism is agreed.
const noMechanism = "none"

// A Listener says what a port asks of its clients, and what it tells them.
type Listener struct {
	// BrokerHost and BrokerPort are where clients are told to find the broker.
	BrokerHost string
	BrokerPort int32
	Mechanisms []sasl.Mechanism // none for no SASL
}

// NewHandler returns the handler for a new connection, whose TLS handshake is over.
func (s *Server) NewHandler(c *conn.Conn, l Listener) conn.Handler {
	session := s.newSession(c, l)
	if len(l.Mechanisms) > 0 {
		return &saslSession{session: session, offered: l.Mechanisms}
	}
	if certificate := c.Certificate(); certificate != nil {
		session.client.Principal = "User:" + certs.Subject(certificate)
	}
	return session
}

// A saslSession is a session on a SASL listener. It serves only the login until the login has succeeded.
type saslSession struct {
	*session
	offered []sasl.Mechanism

	exchange    *sasl.Exchange // the login in progress, or nil
	mechanism   sasl.Mechanism // of the latest handshake
	user        string         // empty until the first login
	lifetime    time.Duration  // of the latest login, or 0 for no end
	expires     time.Time
	lastRelogin time.Time
	watch       userWatch
}

// ServeRequest implements conn.Handler.
func (s *saslSession) ServeRequest(ctx context.Context) error { return serveFrame(ctx, s.conn, s) }

func (s *saslSession) accept(key, version int16, size int) (whole bool, err error) {
	apiKey, loggedIn := kmsg.Key(key), s.user != "" && s.exchange == nil
	if whole, err = s.session.accept(key, version, size); err != nil {
		return false, err
	}
	switch {
	case s.watch.deleted():
		return false, conn.ErrRefused
	case loggedIn && apiKey != kmsg.SASLHandshake:
		if s.lifetime > 0 && time.Now().After(s.expires) {
			return false, fmt.Errorf("the session of user %q has expired, and the client has not logged in again",
				s.user)
		}
		return whole, nil
	case size > conn.MaxLoginFrame:
		err = fmt.Errorf("a request of %d bytes is over the limit of %d for logging in", size, conn.MaxLoginFrame)
	case s.exchange == nil && apiKey != kmsg.ApiVersions && apiKey != kmsg.SASLHandshake:
		err = fmt.Errorf("this listener needs SASL, and the client sent %s without logging in", apiKey.Name())
	default:
		return true, nil
	}
	s.record(err)
	return false, conn.ErrRefused
}

func (s *saslSession) handle(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	if s.exchange == nil && (header.Key != int16(kmsg.SASLHandshake) || !s.mayLogIn()) {
		return s.serve(ctx, header, body)
	}
	if err := s.conn.Drain(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, conn.LoginLimit)
	defer cancel()
	if key := kmsg.Key(header.Key); s.exchange != nil && key != kmsg.SASLAuthenticate {
		s.fail(ctx, time.Now(), fmt.Errorf("the client sent %s in the middle of its login", key.Name()))
		if key != kmsg.SASLHandshake {
			return conn.ErrRefused
		}
		return s.respondAndClose(header, &kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code})
	}
	if _, err := protocol.DecodeCost(header, body); err != nil {
		return err
	}
	request, err := protocol.DecodeRequest(header, body)
	if err != nil {
		return err
	}
	if handshake, ok := request.(*kmsg.SASLHandshakeRequest); ok {
		return s.handshake(ctx, header, sasl.Mechanism(handshake.Mechanism))
	}
	return s.authenticate(ctx, header, request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
}

// mayLogIn allows a second login only if the first one will expire.
func (s *saslSession) mayLogIn() bool {
	return s.user == "" || s.lifetime > 0 && time.Since(s.lastRelogin) >= minReloginInterval
}

func (s *saslSession) handshake(ctx context.Context, header protocol.RequestHeader, m sasl.Mechanism) error {
	resp := kmsg.NewPtrSASLHandshakeResponse()
	for _, offered := range s.offered {
		resp.SupportedMechanisms = append(resp.SupportedMechanisms, string(offered))
	}
	if !slices.Contains(s.offered, m) {
		s.fail(ctx, time.Now(),
			fmt.Errorf("the client asks for the mechanism %.40q, and this listener has %v", m, s.offered))
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return s.respondAndClose(header, resp)
	}
	if s.user != "" {
		s.lastRelogin = time.Now()
		if m != s.mechanism {
			s.fail(ctx, time.Now(), fmt.Errorf("the client logs in again with another mechanism, %s", m))
			return s.respondAndClose(header, resp)
		}
	}
	s.mechanism, s.exchange = m, s.state.Verifier.Begin(m, s.client.Host)
	if err := s.respond(header, resp); err != nil || header.Version > 0 {
		return err
	}
	return s.exchangeBareTokens(ctx)
}

// exchangeBareTokens follows version 0 of the handshake, where a refusal is only a closed connection.
func (s *saslSession) exchangeBareTokens(ctx context.Context) error {
	for s.exchange != nil {
		token, err := readToken(s.conn)
		if err != nil {
			return err
		}
		answer, refusal := s.step(ctx, token)
		if refusal != nil {
			return conn.ErrRefused
		}
		if err := s.conn.Send(append(binary.BigEndian.AppendUint32(nil, uint32(len(answer))), answer...),
			nil); err != nil {
			return err
		}
	}
	return nil
}

func (s *saslSession) authenticate(ctx context.Context, header protocol.RequestHeader, token []byte) error {
	resp := kmsg.NewPtrSASLAuthenticateResponse()
	answer, refusal := s.step(ctx, token)
	if refusal != nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, refusal
		return s.respondAndClose(header, resp)
	}
	resp.SASLAuthBytes, resp.ErrorMessage = []byte(answer), new("")
	if s.exchange == nil {
		resp.SessionLifetimeMillis = s.lifetime.Milliseconds()
	}
	return s.respond(header, resp)
}

// step takes the client's next token. A refusal is in Kafka's words, which do not reveal the cause.
func (s *saslSession) step(ctx context.Context, token []byte) (answer string, refusal *string) {
	began, e := time.Now(), s.exchange
	answer, err := e.Step(ctx, string(token))
	if err == nil && e.Done && s.user != "" && e.User != s.user {
		s.fail(ctx, began, errors.New("the client logs in again as another user"))
		return "", new(fmt.Sprintf("Cannot change principals during re-authentication from User.%s: User.%s",
			s.user, e.User))
	}
	if err != nil {
		s.fail(ctx, began, err)
		return "", new(s.badCredentials())
	}
	if e.Done {
		if s.user == "" {
			s.user, s.client.Principal = e.User, "User:"+e.User
			s.watchUser()
		}
		s.exchange, s.lifetime = nil, s.state.Settings().SessionLifetime
		s.expires = time.Now().Add(s.lifetime)
		s.conn.LoggedIn()
		s.state.Logins.Succeeded(string(s.mechanism))
	}
	return answer, nil
}

func (s *saslSession) badCredentials() string {
	during := "authentication"
	switch {
	case s.mechanism == sasl.Plain:
		return "Authentication failed: Invalid username or password"
	case s.user != "":
		during = "re-authentication"
	}
	return fmt.Sprintf("Authentication failed during %s due to invalid credentials with SASL mechanism %s",
		during, s.mechanism)
}

// fail records a failure, and waits. The wait counts from the start of the attempt, so it hides how long that took.
func (s *saslSession) fail(ctx context.Context, began time.Time, cause error) {
	s.record(cause)
	sasl.SlowFailure(ctx, began, s.state.Settings().FailedLoginDelay)
}

func (s *saslSession) record(cause error) {
	method, user := noMechanism, s.user
	if s.exchange != nil {
		method, user = string(s.mechanism), s.exchange.User
	}
	s.state.Logins.Failed(method, s.client.Host, user, cause)
}

func (s *saslSession) respond(header protocol.RequestHeader, resp kmsg.Response) error {
	resp.SetVersion(header.Version)
	s.server.meters.CountLogin(resp)
	return s.conn.Send(protocol.AppendResponse(nil, header.CorrelationID, resp), nil)
}

// respondAndClose sends a last response, and returns the error that closes the connection.
func (s *saslSession) respondAndClose(header protocol.RequestHeader, resp kmsg.Response) error {
	if s.respond(header, resp) == nil {
		s.conn.Linger()
	}
	return conn.ErrRefused
}
