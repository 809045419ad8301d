package server_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	kafkasasl "github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"skerry/internal/auth/certs"
	"skerry/internal/testkit/certstest"
	"skerry/server"
)

const (
	alicePassword = "wonder,länd=42"
	allMechanisms = `sasl = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]` + "\n"
	withTLS       = "tls_cert = 'server.pem'\ntls_key = 'server.key'\n"
	withMutualTLS = withTLS + "tls_client_ca = 'ca.pem'\n"
	aliceDeclared = "[[user]]\nname = 'alice'\npassword_file = 'alice.password'\n"
)

// A lockedBox is a broker whose configuration lies beside certificates and alice's password.
type lockedBox struct {
	*operator
	dir string
	ca  *certstest.Authority
	log *sharedText
}

type sharedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *sharedText) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(line)
}

func (s *sharedText) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// newLockedBox starts a broker. The configuration begins inside its first [[listener]].
func newLockedBox(t *testing.T, config string) *lockedBox {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	b := &lockedBox{dir: dir, ca: certstest.NewAuthority(dir, "ca"), log: new(sharedText)}
	b.operator = &operator{t: t, options: server.Options{
		ConfigFile: filepath.Join(dir, "broker.toml"), Listen: "127.0.0.1:0", Admin: "127.0.0.1:0",
		Logger: slog.New(slog.NewTextHandler(b.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}}
	b.ca.Issue("server")
	b.put("alice.password", alicePassword+"\n")
	b.configure(config)
	b.start()
	t.Cleanup(b.stop)
	return b
}

func (b *lockedBox) put(name, text string) {
	b.must(os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o600))
}

func (b *lockedBox) configure(config string) { b.put("broker.toml", "[[listener]]\n"+config) }

func (b *lockedBox) expectLogged(text string) {
	b.t.Helper()
	for deadline := time.Now().
		Add(time.Minute); !strings.Contains(b.log.String(), text); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("the log lacks %q:\n%s", text, b.log)
		}
	}
}

// tlsConfig trusts the box's authority, and offers a certificate if there is one.
func (b *lockedBox) tlsConfig(own certs.Files) *tls.Config {
	own.CA = b.ca.File
	material, err := own.Load()
	b.must(err)
	config := &tls.Config{RootCAs: material.CAs, ServerName: "localhost"}
	if len(material.Own) > 0 { // whichever authorities the server asks for
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &material.Own[0], nil
		}
	}
	return config
}

func (b *lockedBox) overTLS(own certs.Files) *operator {
	o := b.another()
	o.conn = tls.Client(o.conn, b.tlsConfig(own))
	return o
}

func mechanismsFor(user, password string) []kafkasasl.Mechanism {
	salted := scram.Auth{User: user, Pass: password}
	return []kafkasasl.Mechanism{
		plain.Auth{User: user, Pass: password}.AsMechanism(), salted.AsSha256Mechanism(), salted.AsSha512Mechanism(),
	}
}

// logIn goes through a handshake of a version. It returns the session's lifetime, or the refusal.
func (o *operator) logIn(version int16, m kafkasasl.Mechanism) (lifetime time.Duration, err error) {
	o.t.Helper()
	if err := kerr.ErrorForCode(request[*kmsg.SASLHandshakeResponse](o, version,
		&kmsg.SASLHandshakeRequest{Mechanism: m.Name()}).ErrorCode); err != nil {
		return 0, err
	}
	session, token, err := m.Authenticate(context.Background(), "")
	for done := false; !done && err == nil; {
		if version == 0 {
			token, err = o.exchangeBare(token)
		} else {
			resp := request[*kmsg.SASLAuthenticateResponse](o, 2, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: token})
			token, lifetime = resp.SASLAuthBytes, time.Duration(resp.SessionLifetimeMillis)*time.Millisecond
			if resp.ErrorCode != 0 {
				err = fmt.Errorf("%s: %s", kerr.TypedErrorForCode(resp.ErrorCode).Message, *resp.ErrorMessage)
			}
		}
		if err == nil {
			done, token, err = session.Challenge(token)
		}
	}
	return lifetime, err
}

func (o *operator) exchangeBare(token []byte) ([]byte, error) {
	o.must(o.send(append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...)))
	var size uint32
	if err := binary.Read(o.conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(o.conn, int64(size)))
}

// as returns a new connection that has logged in.
func (o *operator) as(user, password string) *operator {
	o.t.Helper()
	other := o.another()
	_, err := other.logIn(1, mechanismsFor(user, password)[1])
	o.must(err)
	return other
}

// admits returns the mechanisms by which a user gets in.
func (o *operator) admits(user, password string) (names []string) {
	for _, m := range mechanismsFor(user, password) {
		if _, err := o.another().logIn(1, m); err == nil {
			names = append(names, m.Name())
		}
	}
	return names
}

var everyMechanism = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

func TestEachMechanismUnderEachHandshake(t *testing.T) {
	b := newLockedBox(t, allMechanisms+aliceDeclared)
	for version := range int16(2) {
		for i, m := range mechanismsFor("alice", alicePassword) {
			o := b.another()
			_, err := o.logIn(version, m)
			b.must(err)
			o.partitionCounts()

			var refusals []string
			for _, bad := range []kafkasasl.Mechanism{
				mechanismsFor("alice", "guess")[i], mechanismsFor("nobody", alicePassword)[i],
			} {
				o = b.another()
				_, err = o.logIn(version, bad)
				refusals = append(refusals, fmt.Sprint(err))
				o.expectClosed("after a refusal")
			}
			want := []string{"EOF", "SASL_AUTHENTICATION_FAILED"}[version]
			if !strings.HasPrefix(refusals[0], want) || refusals[1] != refusals[0] {
				t.Errorf("%s, handshake v%d: a wrong password and an unknown user got %q, want %s for both",
					m.Name(), version, refusals, want)
			}
		}
	}
	b.expectLogged(
		`msg="authentication failed" method=SCRAM-SHA-512 client=127.0.0.1 user=alice cause="the password is wrong"`)
	b.expectLogged(`method=PLAIN client=127.0.0.1 user=nobody cause="there is no such user`)
}

func TestOnlyTheLoginIsServedBeforeIt(t *testing.T) {
	b := newLockedBox(t, "sasl = 'scram-sha-256'\n"+aliceDeclared)
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		if key == kmsg.ApiVersions || key == kmsg.SASLHandshake || key.Request() == nil {
			continue
		}
		for version := range key.Request().MaxVersion() + 1 {
			o := b.another()
			b.must(o.send(frameStart(100, key, uint16(version))))
			o.expectClosed(key.Name())
			b.must(o.conn.Close())
		}
	}
	o := b.another()
	b.must(o.send(frameStart(9000, kmsg.ApiVersions, 3)))
	o.expectClosed("a large frame")

	o = b.another()
	o.expect("ApiVersions", request[*kmsg.ApiVersionsResponse](o, 0, &kmsg.ApiVersionsRequest{}).ErrorCode, nil)
	resp := request[*kmsg.SASLHandshakeResponse](o, 1, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
	o.expect("another mechanism", resp.ErrorCode, kerr.UnsupportedSaslMechanism)
	o.expectEqual("mechanisms", resp.SupportedMechanisms, []string{"SCRAM-SHA-256"})
	o.expectClosed("another mechanism")

	for version, next := range [][]byte{{0, 1, 0, 0}, framed(1, &kmsg.MetadataRequest{})} {
		o = b.another()
		request[*kmsg.SASLHandshakeResponse](o, int16(version), &kmsg.SASLHandshakeRequest{Mechanism: "SCRAM-SHA-256"})
		b.must(o.send(next))
		o.expectClosed("a large token, or a request in the middle of a login")
	}
	if lines := strings.Count(b.log.String(), "authentication failed"); lines > 200 {
		t.Errorf("the refusals filled the log with %d lines", lines)
	}
}

func TestStrangersGiveWayWhenTheBrokerIsFull(t *testing.T) {
	b := newLockedBox(t, allMechanisms+aliceDeclared+"[kafka]\nmax.connections = 3")
	first := b.as("alice", alicePassword)
	for range 10 {
		b.another()
	}
	b.as("alice", alicePassword)
	b.as("alice", alicePassword)
	extra := b.another()
	b.must(extra.send(nil))
	extra.expectClosed("one too many")
	first.partitionCounts()
}

func TestLoggingInAgain(t *testing.T) {
	b := newLockedBox(t, allMechanisms+aliceDeclared+
		"[[user]]\nname = 'bob'\npassword_file = 'alice.password'\n[kafka]\nconnections.max.reauth.ms = 50")
	alice := mechanismsFor("alice", alicePassword)
	renewed, lapsed := b.as("alice", alicePassword), b.as("alice", alicePassword)
	impostor, switcher := b.as("alice", alicePassword), b.as("alice", alicePassword)
	expired := time.After(51 * time.Millisecond)
	b.configure(allMechanisms + aliceDeclared +
		"[[user]]\nname = 'bob'\npassword_file = 'alice.password'\n[kafka]\nconnections.max.reauth.ms = '1h'")
	b.must(b.broker.Reload())
	<-expired

	lifetime, err := renewed.logIn(1, alice[1])
	b.must(err)
	b.expectEqual("the new session's lifetime", lifetime, time.Hour)
	renewed.partitionCounts()

	b.must(lapsed.send(framed(1, &kmsg.MetadataRequest{})))
	lapsed.expectClosed("an expired session")

	if _, err := impostor.logIn(1, mechanismsFor("bob", alicePassword)[1]); err == nil ||
		!strings.Contains(err.Error(), "Cannot change principals") {
		t.Errorf("logging in again as another user: %v", err)
	}
	request[*kmsg.SASLHandshakeResponse](switcher, 1, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
	switcher.expectClosed("another mechanism")
}

func TestASessionThatIsToldOfNoEndHasNone(t *testing.T) {
	b := newLockedBox(t, allMechanisms+aliceDeclared+"[kafka]\nconnections.max.reauth.ms = 1")
	alice := b.as("alice", alicePassword)
	b.configure(allMechanisms + aliceDeclared)
	b.must(b.broker.Reload())
	lifetime, err := alice.logIn(1, mechanismsFor("alice", alicePassword)[1])
	b.must(err)
	b.expectEqual("the new session's lifetime", lifetime, time.Duration(0))
	alice.partitionCounts()
}

// shownSalt returns what anyone can learn of a user: its salt and iterations.
func (o *operator) shownSalt(user string) string {
	o = o.another()
	request[*kmsg.SASLHandshakeResponse](o, 1, &kmsg.SASLHandshakeRequest{Mechanism: "SCRAM-SHA-256"})
	first := request[*kmsg.SASLAuthenticateResponse](o, 2,
		&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("n,,n=" + user + ",r=nonce")})
	_, salt, _ := strings.Cut(string(first.SASLAuthBytes), ",")
	return salt
}

func TestAnUnknownUserLooksLikeAKnownOne(t *testing.T) {
	b := newLockedBox(t, allMechanisms+aliceDeclared)
	look := func() []string { return []string{b.shownSalt("alice"), b.shownSalt("nobody"), b.shownSalt("noone")} }
	before := look()
	if len(before[0]) == 0 || len(before[1]) != len(before[0]) || before[1] == before[2] {
		t.Errorf("the salts %q should differ, and be alike", before)
	}
	b.restart()
	b.expectEqual("the salts after a restart", look(), before)
}
