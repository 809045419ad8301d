//go:build conformance

package differential

import (
	"cmp"
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"skerry/internal/testkit/launch"
)

// loginListener is a second listener of both brokers. Kafka's PLAIN knows only these users.
var loginListener = launch.Listener{
	Name: "login", SASL: []string{"PLAIN", "SCRAM-SHA-256"}, PlainUsers: map[string]string{"plain": "right"},
}

type (
	upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	deletion  = kmsg.AlterUserSCRAMCredentialsRequestDeletion
)

// upsertUser sets the password "right". It is salted for SCRAM-SHA-256, and only has the length for SCRAM-SHA-512.
func upsertUser(name string, mechanism int8, iterations int32) upsertion {
	salt := []byte("salt")
	salted, _ := pbkdf2.Key(sha256.New, "right", salt, 4096, sha256.Size*max(1, int(mechanism)))
	return upsertion{Name: name, Mechanism: mechanism, Iterations: iterations, Salt: salt, SaltedPassword: salted}
}

func alterUsers(deletions []deletion, upsertions ...upsertion) *kmsg.AlterUserSCRAMCredentialsRequest {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletions, Upsertions: upsertions}
}

func describeUsers(names ...string) *kmsg.DescribeUserSCRAMCredentialsRequest {
	req := new(kmsg.DescribeUserSCRAMCredentialsRequest)
	for _, name := range names {
		req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
	}
	return req
}

func TestUsers(t *testing.T) {
	compare(t, apis(kmsg.AlterUserSCRAMCredentials, kmsg.DescribeUserSCRAMCredentials), func(c *client) {
		a, b := c.name("a"), c.name("b")
		c.change("create", alterUsers(nil, upsertUser(a, 1, 4096), upsertUser(b, 2, 16384)))
		c.change("a second mechanism", alterUsers(nil, upsertUser(a, 2, 5000)))
		c.change("replace", alterUsers(nil, upsertUser(a, 1, 8192)))
		odd := upsertUser(c.name("odd"), 1, 4096)
		odd.SaltedPassword = odd.SaltedPassword[:7]
		c.change("a salted password of another length", alterUsers(nil, odd))
		c.ask("describe", describeUsers(a, b, c.name("unknown"), ""))
		c.ask("describe one twice", describeUsers(a, b, a))
		c.ask("describe all", describeUsers())
		c.change("nothing", alterUsers(nil))
		c.change("refusals", alterUsers(
			[]deletion{
				{Name: b, Mechanism: 1}, {Name: c.name("unknown"), Mechanism: 1}, {Name: c.name("c"), Mechanism: 0},
			},
			upsertUser("", 1, 4096), upsertUser(c.name("d"), 3, 4096), upsertUser(c.name("e"), 1, 4095),
			upsertUser(c.name("f"), 1, 16385), upsertUser(c.name("g"), 1, -1), upsertUser(c.name("good"), 1, 4096)))
		c.change("one user twice", alterUsers([]deletion{{Name: b, Mechanism: 2}}, upsertUser(a, 1, 4096),
			upsertUser(a, 2, 4096), upsertUser(b, 1, 4096)))
		c.change("delete", alterUsers([]deletion{{Name: a, Mechanism: 1}, {Name: b, Mechanism: 2}}))
		c.ask("what is left", describeUsers(a, b, c.name("good")))
	})
}

func handshake(mechanism string) kmsg.Request {
	return &kmsg.SASLHandshakeRequest{Mechanism: mechanism}
}

func token(text string) kmsg.Request {
	return &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(text)}
}

// knock moves the client to a new connection at the listener with SASL.
func (c *client) knock() {
	conn, err := net.Dial("tcp", c.broker.loginAddr)
	c.must(err)
	c.all, c.conn = append(c.all, conn), &connection{Conn: conn, client: c}
}

// stillServed shows whether the connection is open, and logged in.
func (c *client) stillServed(name string) {
	if c.conn != nil {
		c.ask(name+", and then", describeUsers(c.name("unknown")))
	}
}

func TestSASLOnAListenerWithoutIt(t *testing.T) {
	compare(t, apis(kmsg.SASLHandshake, kmsg.SASLAuthenticate), func(c *client) {
		c.ask("handshake", handshake("PLAIN"))
		c.ask("token", token("\x00plain\x00right"))
		c.stillServed("SASL")
	})
}

func TestRequestsOutOfTurnInALogin(t *testing.T) {
	compare(t, apis(kmsg.SASLAuthenticate), func(c *client) {
		c.change("create", alterUsers(nil, upsertUser("plain", 1, 4096)))
		good := token("\x00plain\x00right")
		for _, course := range []struct {
			name     string
			requests []kmsg.Request
		}{
			{"a good login", []kmsg.Request{handshake("PLAIN"), good}},
			{"no login", nil},
			{"no handshake", []kmsg.Request{good}},
			{"another mechanism", []kmsg.Request{handshake("SCRAM-SHA-512")}},
			{"lower case", []kmsg.Request{handshake("plain")}},
			{"two handshakes", []kmsg.Request{handshake("PLAIN"), handshake("PLAIN")}},
			{"a second login", []kmsg.Request{handshake("PLAIN"), good, handshake("PLAIN"), good}},
			{"a wrong password", []kmsg.Request{handshake("PLAIN"), token("\x00plain\x00wrong")}},
			{"an unknown user", []kmsg.Request{handshake("PLAIN"), token("\x00unknown\x00right")}},
			{"as oneself", []kmsg.Request{handshake("PLAIN"), token("plain\x00plain\x00right")}},
			{"as another", []kmsg.Request{handshake("PLAIN"), token("root\x00plain\x00right")}},
			{"no password", []kmsg.Request{handshake("PLAIN"), token("\x00plain\x00")}},
			{"too many fields", []kmsg.Request{handshake("PLAIN"), token("\x00plain\x00right\x00")}},
			{"not SCRAM", []kmsg.Request{handshake("SCRAM-SHA-256"), good}},
		} {
			c.knock()
			for i, request := range course.requests {
				c.ask(fmt.Sprint(course.name, " ", i+1), request)
			}
			c.stillServed(course.name)
		}
	})
}

func TestSCRAM(t *testing.T) {
	compare(t, apis(kmsg.SASLAuthenticate), func(c *client) {
		user := c.name("a,b=c")
		c.change("create", alterUsers(nil, upsertUser(user, 1, 4096)))
		for _, password := range []string{"right", "wrong"} {
			c.knock()
			c.ask("handshake", handshake("SCRAM-SHA-256"))
			session, first, err := scram.Auth{User: user, Pass: password}.AsSha256Mechanism().
				Authenticate(context.Background(), "")
			c.must(err)
			challenge := c.quietly(token(string(first))).(*kmsg.SASLAuthenticateResponse).SASLAuthBytes
			c.observe("salt and iterations", strings.Split(string(challenge), ",")[1:])
			_, proof, err := session.Challenge(challenge)
			c.must(err)
			final := c.quietly(token(string(proof))).(*kmsg.SASLAuthenticateResponse)
			done, _, err := session.Challenge(final.SASLAuthBytes)
			c.observe(password+" password", []any{
				final.ErrorCode, *cmp.Or(final.ErrorMessage, new("")), final.SessionLifetimeMillis, done && err == nil,
			})
			c.stillServed(password + " password")
		}
	})
}
