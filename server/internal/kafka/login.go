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

// minReloginInterval is Kafka's, and keeps a client from spending the broker's CPU on logins.
const minReloginInterval = time.Second

// noMechanism counts the logins that fail before a mechanism is agreed.
const noMechanism = "none"

// An Entrance is what a listener asks of its clients, and tells them.
type Entrance struct {
	// BrokerHost and BrokerPort are where clients are told to find the broker.
	BrokerHost string
	BrokerPort int32
	Mechanisms []sasl.Mechanism // none for no SASL
}

// Admit returns the handler for a new connection, whose TLS handshake is over.
func (b *Broker) Admit(c *conn.Conn, at Entrance) conn.Handler {
	s := b.newSession(c, at.BrokerHost, at.BrokerPort)
	if len(at.Mechanisms) > 0 {
		return &guardedSession{session: s, offered: at.Mechanisms}
	}
	if certificate := c.Certificate(); certificate != nil {
		s.client.Principal = "User:" + certs.Subject(certificate)
	}
	return s
}

// guardedSession is a session on a SASL listener. It serves only the login until that has succeeded.
type guardedSession struct {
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
func (g *guardedSession) ServeRequest(ctx context.Context) error { return serveFrame(ctx, g.conn, g) }

func (g *guardedSession) accept(key, version int16, size int) (whole bool, err error) {
	api, loggedIn := kmsg.Key(key), g.user != "" && g.exchange == nil
	if whole, err = g.session.accept(key, version, size); err != nil {
		return false, err
	}
	switch {
	case g.watch.deleted():
		return false, conn.ErrRefused
	case loggedIn && api != kmsg.SASLHandshake:
		if g.lifetime > 0 && time.Now().After(g.expires) {
			return false, fmt.Errorf("the session of user %q has expired, and the client has not logged in again", g.user)
		}
		return whole, nil
	case size > conn.MaxLoginFrame:
		err = fmt.Errorf("a request of %d bytes is over the limit of %d for logging in", size, conn.MaxLoginFrame)
	case g.exchange == nil && api != kmsg.ApiVersions && api != kmsg.SASLHandshake:
		err = fmt.Errorf("this listener needs SASL, and the client sent %s without logging in", api.Name())
	default:
		return true, nil
	}
	g.record(err)
	return false, conn.ErrRefused
}

func (g *guardedSession) handle(ctx context.Context, header protocol.RequestHeader, body []byte) error {
	if g.exchange == nil && (header.Key != int16(kmsg.SASLHandshake) || !g.mayLogIn()) {
		return g.serve(ctx, header, body)
	}
	if err := g.conn.Drain(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, conn.LoginLimit)
	defer cancel()
	if key := kmsg.Key(header.Key); g.exchange != nil && key != kmsg.SASLAuthenticate {
		g.fail(ctx, time.Now(), fmt.Errorf("the client sent %s in the middle of its login", key.Name()))
		if key != kmsg.SASLHandshake {
			return conn.ErrRefused
		}
		return g.dismiss(header, &kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code})
	}
	if _, err := protocol.DecodeCost(header, body); err != nil {
		return err
	}
	request, err := protocol.DecodeRequest(header, body)
	if err != nil {
		return err
	}
	if handshake, ok := request.(*kmsg.SASLHandshakeRequest); ok {
		return g.handshake(ctx, header, sasl.Mechanism(handshake.Mechanism))
	}
	return g.authenticate(ctx, header, request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
}

// mayLogIn allows a second login only where the first will expire.
func (g *guardedSession) mayLogIn() bool {
	return g.user == "" || g.lifetime > 0 && time.Since(g.lastRelogin) >= minReloginInterval
}

func (g *guardedSession) handshake(ctx context.Context, header protocol.RequestHeader, m sasl.Mechanism) error {
	resp := kmsg.NewPtrSASLHandshakeResponse()
	for _, offered := range g.offered {
		resp.SupportedMechanisms = append(resp.SupportedMechanisms, string(offered))
	}
	if !slices.Contains(g.offered, m) {
		g.fail(ctx, time.Now(), fmt.Errorf("the client asks for the mechanism %.40q, and this listener has %v", m, g.offered))
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return g.dismiss(header, resp)
	}
	if g.user != "" {
		if g.lastRelogin = time.Now(); m != g.mechanism {
			g.fail(ctx, time.Now(), fmt.Errorf("the client logs in again with another mechanism, %s", m))
			return g.dismiss(header, resp)
		}
	}
	g.mechanism, g.exchange = m, g.Verifier.Begin(m, g.client.Host)
	if err := g.respond(header, resp); err != nil || header.Version > 0 {
		return err
	}
	return g.exchangeBareTokens(ctx)
}

// exchangeBareTokens follows version 0 of the handshake, where a refusal is only a closed connection.
func (g *guardedSession) exchangeBareTokens(ctx context.Context) error {
	for g.exchange != nil {
		token, err := readToken(g.conn)
		if err != nil {
			return err
		}
		answer, refusal := g.step(ctx, token)
		if refusal != nil {
			return conn.ErrRefused
		}
		if err := g.conn.Send(append(binary.BigEndian.AppendUint32(nil, uint32(len(answer))), answer...), nil); err != nil {
			return err
		}
	}
	return nil
}

func (g *guardedSession) authenticate(ctx context.Context, header protocol.RequestHeader, token []byte) error {
	resp := kmsg.NewPtrSASLAuthenticateResponse()
	answer, refusal := g.step(ctx, token)
	if refusal != nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, refusal
		return g.dismiss(header, resp)
	}
	if resp.SASLAuthBytes, resp.ErrorMessage = []byte(answer), new(""); g.exchange == nil {
		resp.SessionLifetimeMillis = g.lifetime.Milliseconds()
	}
	return g.respond(header, resp)
}

// step takes the client's next token. A refusal is in Kafka's words, which are the same for every cause.
func (g *guardedSession) step(ctx context.Context, token []byte) (answer string, refusal *string) {
	began, e := time.Now(), g.exchange
	answer, err := e.Step(ctx, string(token))
	if err == nil && e.Done && g.user != "" && e.User != g.user {
		g.fail(ctx, began, errors.New("the client logs in again as another user"))
		return "", new(fmt.Sprintf("Cannot change principals during re-authentication from User.%s: User.%s", g.user, e.User))
	}
	if err != nil {
		g.fail(ctx, began, err)
		return "", new(g.badCredentials())
	}
	if e.Done {
		if g.user == "" {
			g.user, g.client.Principal = e.User, "User:"+e.User
			g.watchUser()
		}
		g.exchange, g.lifetime = nil, g.settings().SessionLifetime
		g.expires = time.Now().Add(g.lifetime)
		g.conn.LoggedIn()
		g.Logins.Succeeded(string(g.mechanism))
	}
	return answer, nil
}

func (g *guardedSession) badCredentials() string {
	during := "authentication"
	switch {
	case g.mechanism == sasl.Plain:
		return "Authentication failed: Invalid username or password"
	case g.user != "":
		during = "re-authentication"
	}
	return fmt.Sprintf("Authentication failed during %s due to invalid credentials with SASL mechanism %s", during, g.mechanism)
}

// fail records a failure, and waits. The wait counts from the start of the attempt, so it hides how long that took.
func (g *guardedSession) fail(ctx context.Context, began time.Time, cause error) {
	g.record(cause)
	sasl.SlowFailure(ctx, began, g.settings().FailedLoginDelay)
}

func (g *guardedSession) record(cause error) {
	method, user := noMechanism, g.user
	if g.exchange != nil {
		method, user = string(g.mechanism), g.exchange.User
	}
	g.Logins.Failed(method, g.client.Host, user, cause)
}

func (g *guardedSession) respond(header protocol.RequestHeader, resp kmsg.Response) error {
	resp.SetVersion(header.Version)
	g.traffic.requests[header.Key].Add(1)
	eachError(resp, func(code int16, _ *string) { g.traffic.answered(kmsg.Key(resp.Key()), code) })
	return g.conn.Send(protocol.AppendResponse(nil, header.CorrelationID, resp), nil)
}

// dismiss sends a last response.
func (g *guardedSession) dismiss(header protocol.RequestHeader, resp kmsg.Response) error {
	if g.respond(header, resp) == nil {
		g.conn.Linger()
	}
	return conn.ErrRefused
}

// saslHandshake answers a client that has nothing to log in to.
func (*Broker) saslHandshake(context.Context, *Client, *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	return &kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code}
}

func (*Broker) saslAuthenticate(context.Context, *Client, *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
	return &kmsg.SASLAuthenticateResponse{
		ErrorCode: kerr.IllegalSaslState.Code, ErrorMessage: new("SaslAuthenticate request received after successful authentication"),
	}
}
